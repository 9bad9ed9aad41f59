import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from appliance.clinic import audit
from appliance.clinic.database import Store, StoreError, files
from appliance.clinic.operations import encryption
from appliance.clinic.operations.backup import back_up
from appliance.clinic.operations.restore import restore, verify
from appliance.clinic.records import cases, pictures, worklist
from appliance.clinic.records.cases import Order
from appliance.domain import Context, SetupError
from tests.clinic.privacy.test_erasure import marked
from tests.support import COMMAND, run, small_disk


@pytest.fixture
def key(home, tmp_path):
    private, public = encryption.new_key()
    (tmp_path / "site.key").write_text(private)
    encryption.add_key(home, public)
    return tmp_path / "site.key"


def add(store, name="f", data=b"x"):
    with store.write() as db:
        cases.add(db, Order("a", "workstation", "t"), name, data, Context())


def actions(store):
    return [row["action"] for row in audit.latest(store, 100) if "back" in row["action"]]


def restored_images(copy, home, key=None):
    restore(copy, home, key)
    with closing(Store(home)) as store:
        with store.read() as db:
            numbers = [number for (number,) in db.execute("SELECT id FROM cases ORDER BY id")]
        return [pictures.image(store, number).data for number in numbers]


@pytest.mark.parametrize("name", ["copy.age", ""], ids=["file", "folder"])
def test_an_encrypted_backup_puts_nothing_plain_on_its_disk(
    name, store, key, tmp_path, monkeypatch
):
    add(store, "Surname", b"Surname's image")
    (disk := tmp_path / "other disk").mkdir()
    fsync, seen = os.fsync, []
    monkeypatch.setattr(
        os, "fsync", lambda file: (fsync(file), seen.extend(marked(disk, "Surname")))
    )
    assert "encrypted to age1" in back_up(store, disk / name)
    assert not seen and len(list(disk.iterdir())) == 1
    assert restored_images(disk / name, tmp_path / "new", key) == [b"Surname's image"]
    with closing(Store(tmp_path / "new")) as restored:
        assert "encrypted to age1" in back_up(restored, tmp_path / "next.age")


def test_a_wrong_key_or_a_damaged_backup_is_named_and_leaves_nothing(store, key, tmp_path):
    back_up(store, copy := tmp_path / "copy.age")
    (other := tmp_path / "other.key").write_text(encryption.new_key()[0])
    (cut := tmp_path / "cut.age").write_bytes(copy.read_bytes()[:-20])
    for file, given, why in (
        (copy, None, "--key"),
        (copy, other, "another key"),
        (copy, store.home / encryption.FILE, "not a private key"),
        (cut, key, "damaged"),
    ):
        with pytest.raises(SetupError, match=why):
            restore(file, tmp_path / "new", given)
        assert not list((tmp_path / "new").iterdir())
    key.write_text(key.read_text(), "utf-16", newline="\r\n")  # as PowerShell saves it
    restore(copy, tmp_path / "new", key)


@pytest.mark.parametrize(
    "text", ["", "# none yet\n", "age1typo\n", encryption.new_key()[0]], ids=range(4)
)
def test_a_spoilt_list_of_keys_never_gives_a_plain_backup(text, store, tmp_path):
    (store.home / encryption.FILE).write_text(text)
    with pytest.raises(SetupError, match="backup-keys") as refusal:
        back_up(store, tmp_path / "copy")
    assert not (tmp_path / "copy").exists() and "SECRET" not in str(refusal.value)


def test_a_backup_whose_last_bytes_do_not_fit_is_neither_kept_nor_audited(store, key, tmp_path):
    add(store, data=os.urandom(300_000))
    back_up(store, tmp_path / "fits.age")
    size = (tmp_path / "fits.age").stat().st_size
    with small_disk(tmp_path / "disk", size - 5000) as disk:
        with pytest.raises(SetupError, match="No backup was made"):
            back_up(store, disk / "copy.age")
        assert not list(disk.iterdir())
    assert actions(store) == ["backup failed", "backed up"]


def test_a_backup_is_one_state_while_cases_come_and_go(store, tmp_path, monkeypatch):
    images = [os.urandom(1000) for _ in range(5)]
    for image in images:
        add(store, data=image)
    read = files.read

    def read_on_a_busy_day(*given):
        with store.write() as db:
            db.execute("DELETE FROM visits")
        add(store, data=os.urandom(1000))
        files.sweep(store)
        return read(*given)

    with monkeypatch.context() as patch:
        patch.setattr(files, "read", read_on_a_busy_day)
        back_up(store, tmp_path / "copy.zip")
    assert restored_images(tmp_path / "copy.zip", tmp_path / "new") == images


def test_a_later_backup_in_a_folder_copies_only_what_is_new_and_stands_alone(store, key, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    add(store, data=b"first")
    back_up(store, folder)
    add(store, data=b"second")
    back_up(store, folder)
    earlier, later = sorted(folder.iterdir())
    links = {path.name: path.stat().st_nlink for path in (later / "files").iterdir()}
    assert links == {files.name_of(b"first"): 2, files.name_of(b"second"): 1}
    assert restored_images(earlier, tmp_path / "earlier", key) == [b"first"]
    shutil.rmtree(earlier)
    assert "is whole" in verify(folder, store.home, key)
    assert restored_images(folder, tmp_path / "later", key) == [b"first", b"second"]


@pytest.mark.parametrize("change", ["a file is damaged", "the key is replaced"])
def test_a_later_backup_takes_over_nothing_that_it_could_not_restore(change, store, key, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    add(store, data=b"first")
    back_up(store, folder)
    if change == "a file is damaged":
        next(folder.glob("*/files/*")).write_bytes(b"rubbish")
    else:
        private, public = encryption.new_key()
        key.write_text(private)
        (store.home / encryption.FILE).write_text(public)
    with pytest.raises(SetupError, match="damaged"):
        verify(folder, store.home, key)
    back_up(store, folder)
    assert restored_images(folder, tmp_path / "new", key) == [b"first"]


@pytest.mark.parametrize("state", ["full", "read-only"])
@pytest.mark.parametrize("killed", [False, True])
def test_a_data_disk_that_cannot_be_written_is_backed_up(state, killed, store, home, tmp_path):
    add(store, data=b"first")
    if not killed:  # a killed server leaves its last transactions in the log
        store.close()
    with small_disk(tmp_path / "disk", 2 * 10**6) as disk:
        subprocess.run(["cp", "-r", home, disk], check=True)
        if state == "full":
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
        else:
            subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        done = run("backup", tmp_path / "copy.zip", APPLIANCE_HOME=str(disk / home.name))
    assert done.stdout.startswith("Saved"), done.stderr
    assert restored_images(tmp_path / "copy.zip", tmp_path / "new") == [b"first"]


def test_the_commands_carry_the_tls_key_and_what_the_settings_name(home, tmp_path):
    own = {"tls/key.pem": "key", "certs/site.pem": "certificate", "own/tool.py": "pass"}
    for name, text in own.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)
    (outside := tmp_path / "outside.pem").touch()
    (home / "config.toml").write_text(
        f'plugins = ["own/tool.py"]\n[server]\ncertificate = "{home}/certs/site.pem"\nkey = "{outside}"'
    )
    assert "outside the data folder" in run("keys", "backup", home / "site.key").stderr
    key, copy = tmp_path / "site.key", tmp_path / "copy.age"
    assert run("keys", "backup", key).returncode == 0
    assert f"not in it: {outside}." in run("backup", copy).stdout
    assert not marked(home, "AGE-SECRET-KEY")
    run("restore", copy, "--key", key, APPLIANCE_HOME=str(new := tmp_path / "new"))
    assert {name: (new / name).read_text() for name in own} == own


@pytest.mark.parametrize("step", ["shutil.copyfileobj", "pathlib.Path.rename", "os.sync"])
def test_a_killed_restore_is_no_store_and_can_be_run_again(step, store, site, tmp_path):
    add(store)
    back_up(store, copy := tmp_path / "copy.zip")
    code = f"""import os, sys, pathlib, shutil
from appliance.clinic.operations.restore import restore
real = {step}
{step} = lambda *given: (real(*given), os._exit(9))
restore(*map(pathlib.Path, sys.argv[1:]))"""
    assert subprocess.run([sys.executable, "-c", code, copy, tmp_path / "new"]).returncode == 9
    with pytest.raises(StoreError, match="did not finish"):
        Store(tmp_path / "new")
    restore(copy, tmp_path / "new")
    with closing(Store(tmp_path / "new")) as restored:
        assert worklist.search(restored, worklist.Filter("all")).total == 1
    assert not list((tmp_path / "new").glob(".*"))


def test_a_folder_without_a_store_does_not_verify():
    done = subprocess.run([*COMMAND, "audit", "verify"], capture_output=True, text=True)
    assert done.returncode and "no store" in done.stderr


def test_no_backup_is_made_of_a_mistyped_site_or_onto_a_missing_disk(store, tmp_path):
    typo = run("backup", tmp_path / "a.zip", APPLIANCE_HOME=str(tmp_path / "typo"))
    assert "There is no store" in typo.stderr and not (tmp_path / "a.zip").exists()
    for words in (["backup"], ["keys", "backup"]):
        assert "There is no folder" in run(*words, tmp_path / "unmounted" / "a").stderr
    assert not (tmp_path / "unmounted").exists()


def test_a_new_name_without_an_extension_is_a_folder(store, tmp_path):
    assert "Made the folder" in run("backup", tmp_path / "nightly").stdout
    assert run("backup", tmp_path / "nightly").stdout.startswith("Saved")
    assert len(list((tmp_path / "nightly").iterdir())) == 2
