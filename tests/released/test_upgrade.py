"""The scripts in deploy/ take a site of release 0.1.0 (c3dcd74) to this release, and back.

install.sh beside this file is that release's. The container engine is a stand-in.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from appliance.clinic import audit
from appliance.clinic.database import Store
from appliance.clinic.records import visits
from appliance.domain import Case
from appliance.imaging import read_picture
from appliance.pipeline import Pipeline
from appliance.runtime.install import signing
from tests.released.sites import TASK, edited, for_these_encoders
from tests.released.test_0_1_0 import CASES, EXPECTED, IMAGES
from tests.support import assess

HERE = Path(__file__).parent
DEPLOY = HERE.parent.parent / "deploy"
SETTINGS = "BIND=0.0.0.0\r\nCOMPOSE_FILE=compose.yaml:pacs.yaml"
pytestmark = [
    pytest.mark.usefixtures("real_models"),
    pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl"),
]


class Hospital:
    def __init__(self, root):
        self.root, self.engine, self.key = root, root / "engine", root / "key.pem"
        self.data = self.engine / "second-reader_data"
        self.engine.mkdir()
        (docker := self.engine / "docker").write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -IS "{HERE}/docker.py" "$@"'
        )
        (self.engine / "appliance").write_text(
            '#!/bin/sh\necho "$@" >>"$ENGINE/commands"; [ -z "$IMPORT_FAILS" ]'
        )
        (self.engine / "nvidia-smi").write_text('#!/bin/sh\n[ -z "$NO_GPU" ]')
        for command in (docker, self.engine / "appliance", self.engine / "nvidia-smi"):
            command.chmod(0o755)

    def release(self, name, signed=True, target="cpu", more=()):
        shutil.copytree(DEPLOY, folder := self.root / name)
        for file in ("image.tar", "models.tar", *more):
            (folder / file).write_text(name)
        (folder / "release.env").write_text(f"TARGET={target}\nCOMPOSE_FILE=compose.yaml\n")
        if not signed:
            shutil.copyfile(HERE / "install.sh", folder / "install.sh")
        subprocess.run("sha256sum -- * >SHA256SUMS", shell=True, cwd=folder, check=True)
        if signed:
            made = signing.sign(self.key, (folder / "SHA256SUMS").read_bytes())
            for file, data in zip(("SHA256SUMS.sig", "signer.pem"), made, strict=True):
                (folder / file).write_bytes(data)
        return folder

    def run(self, *command, refusal=None, **environment):
        environment |= {"ENGINE": str(self.engine), "PATH": f"{self.engine}:{os.environ['PATH']}"}
        done = subprocess.run(["sh", *command], capture_output=True, text=True, env=environment)
        assert bool(done.returncode) == bool(refusal) and (refusal or "") in done.stderr, (
            done.stderr
        )

    def files(self):
        return {
            p.relative_to(self.data): p.read_bytes() for p in self.data.rglob("*") if p.is_file()
        }

    @property
    def running(self):
        return (self.engine / "image").read_text(), Path((self.engine / "container").read_text())


@pytest.fixture
def hospital(tmp_path):
    made = Hospital(tmp_path)
    (made.data / "tls").mkdir(parents=True)
    (made.data / "tls" / "key.pem").write_text("the site's key")
    old = made.release("0.1.0", signed=False)
    (old / ".env").write_text(f"TARGET=cpu\n{SETTINGS}")
    (old / "pacs.yaml").write_text('services: {appliance: {volumes: ["./ca.pem:/ca.pem:ro"]}}')
    (old / "ca.pem").write_text("authority")
    made.run(old / "install.sh")
    return made


def test_a_site_upgrades_with_its_settings_cases_and_suggestions_and_rolls_back(
    hospital, real_services
):
    data, old, new = hospital.data, hospital.root / "0.1.0", hospital.release("new")
    with zipfile.ZipFile(HERE / "v0_1_0" / "backup.zip") as backup:
        backup.extractall(data)
    library = data / "commissioned" / f"{TASK}.zip"
    library.write_bytes(edited(library.read_bytes(), "record.json", for_these_encoders))
    (data / "config.toml").write_text('site_name = "Clinic"')
    before = hospital.files()

    for _ in range(2):  # the second run must not take the migrated data for the old
        hospital.run(new / "install.sh", SIGNER=signing.own_signer(hospital.key))
        with closing(Store(data)) as store:
            assert audit.verify(store, EXPECTED["audit head"]).problem is None
            stored = {name: visits.find(store, number) for name, number in CASES.items()}
    assert hospital.running == ("new", new)
    settings = (new / ".env").read_text().split()
    assert {"BIND=0.0.0.0", "COMPOSE_FILE='compose.yaml:pacs.yaml'"} < set(settings)
    assert (new / "pacs.yaml").exists() and (new / "ca.pem").read_text() == "authority"
    assert stored["suggested"].label == "smooth" and stored["debate"].signature
    pipeline = Pipeline(real_services.changed(home=data), TASK, "tools")
    assert assess(pipeline, Case("f", read_picture(IMAGES / "ragged.png"))).label == "ragged"
    assert {name for name in before if hospital.files()[name] != before[name]} == {
        Path("store.sqlite")
    }

    (data / "tls" / "key.pem").write_bytes(renewed := b"renewed since")
    newer = hospital.files()
    hospital.run(new / "rollback.sh")
    assert hospital.running == ("0.1.0", old)
    assert hospital.files() == before | {Path("tls/key.pem"): renewed}  # to the byte
    kept = hospital.engine / "second-reader_before-rollback"
    assert all((kept / name).read_bytes() == content for name, content in newer.items())
    hospital.run(new / "rollback.sh", old, refusal="not the one in use")


def test_nothing_is_loaded_from_a_release_that_is_not_the_signers(hospital):
    new = hospital.release("new")
    signer = signing.own_signer(hospital.key)
    hospital.run(new / "install.sh", refusal="Set SIGNER")
    hospital.run(new / "install.sh", SIGNER="0" * 64, refusal="not signed by")
    (new / "compose.override.yaml").touch()
    hospital.run(DEPLOY / "verify.sh", new, SIGNER=signer, refusal="signed: compose.override.yaml")
    (new / "image.tar").write_text("another")
    hospital.run(new / "install.sh", SIGNER=signer, refusal="damaged or altered")
    subprocess.run("sha256sum image.tar >SHA256SUMS", shell=True, cwd=new)
    hospital.run(new / "install.sh", SIGNER=signer, refusal="altered after it was signed")
    assert hospital.running[0] == "0.1.0" and not (new / ".env").exists()


def test_settings_are_never_dropped_in_silence(hospital):
    old, new, next_ = hospital.root / "0.1.0", hospital.release("new"), hospital.release("next")
    signer = signing.own_signer(hospital.key)
    (hospital.engine / "container").unlink()  # after `docker compose down`
    hospital.run(new / "install.sh", SIGNER=signer, refusal="OLD_FOLDER")
    (old / "compose.yaml").write_text("# edited in place")
    hospital.run(new / "install.sh", old, SIGNER=signer, refusal="was edited")
    (new / ".env").write_text("BIND=10.0.0.9")
    hospital.run(new / "install.sh", old, SIGNER=signer, IMPORT_FAILS="1", refusal="not in place")
    hospital.run(new / "install.sh", old)
    hospital.run(next_ / "install.sh")  # the signer is the site's by now
    assert (next_ / ".env").read_text().split()[:2] == ["BIND=0.0.0.0", "BIND=10.0.0.9"]
    hospital.run(new / "install.sh", refusal="rollback.sh")
    assert hospital.running[1] == next_


def test_an_upgrade_that_fails_leaves_the_earlier_release_running(hospital):
    new = hospital.release("new", target="cuda")
    signer = signing.own_signer(hospital.key)
    stopped, copy = hospital.engine / "stopped", hospital.engine / "second-reader_before-upgrade"
    hospital.run(new / "install.sh", SIGNER=signer, NO_GPU="1", refusal="cannot reach a GPU")
    assert not (stopped.exists() or copy.exists())
    hospital.run(new / "install.sh", IMPORT_FAILS="1", refusal="earlier release runs again")
    assert not stopped.exists() and hospital.running[1] == hospital.root / "0.1.0"
    (hospital.data / "signed meanwhile").touch()
    hospital.run(new / "install.sh")
    assert hospital.running[1] == new and (copy / "signed meanwhile").exists()


def test_libraries_are_imported_if_the_release_has_any(hospital):
    plain, full = hospital.release("plain"), hospital.release("full", more=["libraries.tar"])
    signer = signing.own_signer(hospital.key)
    for release in (plain, full):
        hospital.run(release / "install.sh", SIGNER=signer)
    commands = (hospital.engine / "commands").read_text().splitlines()
    imports = [command for command in commands if command.startswith("library")]
    assert imports == [f"library import /bundle/libraries.tar --signer {signer}"] == commands[-1:]


def test_every_service_that_loads_a_model_is_given_the_gpus():
    plain, cuda = (
        yaml.safe_load((DEPLOY / name).read_text())["services"]
        for name in ("compose.yaml", "compose.cuda.yaml")
    )
    with_models = [
        name for name, service in plain.items() if "models:" in str(service.get("volumes"))
    ]
    assert with_models == ["appliance", "setup"]
    for name in with_models:
        (device,) = cuda[name]["deploy"]["resources"]["reservations"]["devices"]
        assert device["capabilities"] == ["gpu"]
