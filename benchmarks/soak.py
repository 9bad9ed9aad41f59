"""Kills the server, the worker and the commands at random, and checks that nothing is lost or doubled.

Usage: python -m benchmarks.soak [KILLS] [SEED]

Each deed runs the product's own functions in a process that is forked from this one, which has the
encoders loaded; the web layer and the language model take no part. A kill is SIGKILL to that
process and its children before it has answered: half at a random moment, half before a random step
that writes (see tests/kills.py). The deed is then asked for again, as its sender would, without
looking at how far it came. Beside half of the server's deeds runs a worker, which dies with it.
"""

import hashlib
import io
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt

from appliance.clinic import audit
from appliance.clinic.accounts import users
from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store, StoreError, files
from appliance.clinic.delivery import pacs_sender
from appliance.clinic.delivery.outbox import OutboxWriter
from appliance.clinic.intake import pacs_receiver, submission, uploads
from appliance.clinic.intake.uploaded_batch import submit_batch
from appliance.clinic.intake.watched_folder import FolderWatch
from appliance.clinic.jobs import commission_job, job_queue
from appliance.clinic.jobs.worker import Worker
from appliance.clinic.operations import encryption, integrity, supervisor
from appliance.clinic.operations.backup import back_up
from appliance.clinic.operations.restore import restore
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import reviews, visits
from appliance.clinic.records.cases import Order
from appliance.commissioning import archive, versions
from appliance.config.files import SHIPPED, write_text
from appliance.config.server import Fhir, Outbox, Pacs, Watch
from appliance.config.settings import load_settings
from appliance.config.tasks import load_task
from appliance.domain import Context, Refused
from appliance.evaluation.synthetic import LABELS, draw
from appliance.runtime.cache import Cache
from appliance.runtime.services import Services
from tests.kills import run_or_kill
from tests.support import DEMO, dicom, dicom_bytes, free_port, png, scripted

LIBRARY = 14  # patients a label, which is three more than limits of 20% need
LAST_STEPS = 40  # a long deed makes its result last in these, so half of the kills by step go there
USER = "reader"
OF_PATIENTS = """FROM cases JOIN visits ON visits.id = visit
    LEFT JOIN patients ON patients.id = patient"""


class Site:
    """A data folder, and a ledger of all that the appliance has acknowledged."""

    def __init__(self, services, folder, seed, again=5):
        """`again` is the most kills of one deed."""
        self.again, self.filed = again, Counter()
        self.services, self.folder, self.chance = services, folder, random.Random(seed)
        self.home, self.kills, self.known = folder / "home", Counter(), {}
        self.patients = {}  # each has one case: ID -> its uid, once it has been seen
        self.signed, self.erased, self.library = set(), set(), set()
        self.of_the_pacs = set()  # the patients whose reports go back there
        self.judged, self.versions, self.approved, self.made = set(), 0, [], 0
        for name in ("home/tasks", "share", "archive", "outbox", "backups"):
            (folder / name).mkdir(parents=True)
        task = (SHIPPED / "demo" / f"{DEMO}.toml").read_text()
        (self.home / "tasks" / f"{DEMO}.toml").write_text(
            f"{task}\n[limits]\nurgent = 0.2\nother = 0.2"
        )
        private, self.public = encryption.new_key()
        (folder / "site.key").write_text(private)
        with self.store() as store:
            OutboxWriter(store, Outbox(folder=folder / "outbox"), Fhir())
            self.poll(store)  # so that no file is an old one, which would wait for the queue
            users.add(store, "soak", USER, "Soak Reader", "clinician")
        # Once here, so that every fork finds the encoders loaded and the modules imported.
        self.request_commissioning()
        with self.store() as store:
            Worker(services.changed(home=self.home), store).step()
            versions.approve(AuditLog(store), USER, "Soak Reader", DEMO)
        self.approved.append(1)
        shutil.copyfile(services.cache.path, self.home / "cache.sqlite")
        with self.store() as store:
            with store.write() as db:
                order = Order(USER, "workstation", DEMO, "tools")
                submission.take_in(db, order, "f", self.arrival()[1])
            self.worker(store).step()

    def store(self):
        return closing(Store(self.home))

    def worker(self, store, slot=0):
        own = replace(
            self.services.changed(home=self.home), cache=Cache(self.home / "cache.sqlite")
        )
        return Worker(own, store, slot)

    def arrival(self):
        self.made += 1
        patient, picture = f"soak-{self.made}-z", draw(self.chance.choice(LABELS), 1000 + self.made)
        self.patients[patient] = None
        return patient, dicom_bytes(dicom(picture, "RGB", PatientID=patient, PatientName=patient))

    def insist(self, name, deed, on_kill=lambda: None, before=lambda: None):
        """Runs it until it answers. Kills are spread over the most that its kind has taken."""
        for attempt in range(self.again + 1):
            steps, seconds = self.known.get(name, (LAST_STEPS / 2, 0.05))
            first = self.chance.choice((1, max(1, steps - LAST_STEPS)))
            fuses = (
                {"step": round(self.chance.uniform(first, steps))},
                {"seconds": self.chance.uniform(0, seconds)},
            )
            fuse = self.chance.choice(fuses) if attempt < self.again else {}
            if done := run_or_kill(deed, before=before, **fuse):
                if done.steps >= steps or attempt == 0 or name not in self.known:
                    self.known[name] = done.steps, done.seconds
                return
            self.kills[name] += 1
            on_kill()

    def serve(self, name, deed, alone=False, on_kill=lambda: None):
        """With `alone` it is the worker's. That dies by itself once, and then with the server."""
        with_worker, earlier = not alone and self.chance.random() < 0.5, self.kills[name]

        def start():
            with self.store() as store:
                if alone and self.kills[name] == earlier + 1:
                    return job_queue.requeue(store, 0, crashed=True)
                job_queue.requeue(store)
                supervisor.tidy(store)
            if with_worker and not os.fork():
                self.worker(Store(self.home), 1).run_forever()
            return None

        self.insist(name, lambda: deed(Store(self.home)), on_kill, start)

    def upload(self, tray, named):
        with self.store() as store:
            for name, data in named:
                uploads.add(store, USER, tray, name, data)

    def on_the_page(self):
        self.upload("case", [self.arrival()])
        self.serve("intake: page", lambda store: _submit(store, "case"))

    def as_a_batch(self):
        self.upload("batch", [self.arrival() for _ in range(3)])
        self.serve("intake: batch", lambda store: _submit(store, "batch"))

    def in_a_folder(self):
        for name, data in (self.arrival() for _ in range(3)):
            (self.folder / "share" / f"{name}.dcm").write_bytes(data)

        self.serve("intake: folder", self.poll)

    def poll(self, store):
        share = Watch(folder=self.folder / "share", task=DEMO, protocol="tools", quiet_seconds=1e-6)
        watch = FolderWatch(store, share)
        watch.scan(), watch.scan()

    def from_the_pacs(self):
        images = [dcmread(io.BytesIO(self.arrival()[1])) for _ in range(3)]
        self.of_the_pacs.update(image.PatientID for image in images)

        def send(store):
            with pacs_receiver.listening(pacs := _pacs(), store):
                (caller := AE("A")).add_requested_context(images[0].SOPClassUID)
                link = caller.associate("127.0.0.1", pacs.port, ae_title=pacs.title)
                assert [link.send_c_store(image).Status for image in images] == [0] * 3
                link.release()

        self.serve("intake: PACS", send)

    def judge(self):
        def drain(store):
            with store.write() as db:  # as two minutes do, for a batch whose filling was killed
                db.execute("UPDATE batches SET filling_until = 0")
            worker = self.worker(store)
            while worker.step():
                pass

        self.serve("judging", drain, alone=True)
        self.judged = set(self.patients)

    def sign(self):
        waiting = self.judged - self.signed - self.erased
        for among in (waiting & self.of_the_pacs, waiting - self.of_the_pacs):
            for patient in self.chance.sample(sorted(among), min(1, len(among))):
                self._sign(patient)

        def report(store):
            with _archive(self.folder / "archive") as port:
                pacs = _pacs(archive={"title": "A", "host": "127.0.0.1", "port": port})
                pacs_sender.PacsSender(store, pacs, pacs.archive).deliver()

        self.serve("reporting: PACS", report)

        def collect():  # as the integration engine does
            for path in outbox.folder.glob("[!.]*"):
                self.filed[path.name] += 1
                path.unlink()

        outbox = Outbox(folder=self.folder / "outbox")
        self.serve(
            "reporting: outbox",
            lambda store: OutboxWriter(store, outbox, Fhir()).deliver(),
            False,
            collect,
        )
        collect()
        assert list(self.filed.values()) == [1] * 2 * len(self.signed)

    def _sign(self, patient):
        with self.store() as store, store.read() as db:
            (number,) = db.execute(
                f"SELECT cases.id {OF_PATIENTS} WHERE key = ?", (patient,)
            ).fetchone()
            seen, user = visits.load(db, number).version, users.list_users(store)[0]
        said = [load_task(self.home, DEMO)], number, seen, "amend", "ragged", patient
        self.serve("signing", lambda store: reviews.add(store, user, *said, plan="excise"))
        self.signed.add(patient)

    def request_commissioning(self):
        self.versions += 1
        rows = [(f"{label}{n}.png", label, n) for label in LABELS for n in range(LIBRARY)]
        self.library = {name: f"library-{self.versions}-{name[:-4]}-z" for name, _, _ in rows}
        table = "file,label,group\n" + "".join(
            f"{f},{label},{self.library[f]}\n" for f, label, _ in rows
        )
        images = [(name, png(draw(label, n))) for name, label, n in rows]
        self.upload(commission_job.TRAY, [("table.csv", table.encode()), *images])
        with self.store() as store:
            commission_job.request(store, USER, DEMO, keep_library=False, confirmed=False)

    def commission(self):
        def approve(store):
            with suppress(Refused):  # it was approved before the kill
                versions.approve(AuditLog(store), USER, "Soak Reader", DEMO, self.versions)

        self.request_commissioning()
        self.serve("commissioning", lambda store: self.worker(store).step(), alone=True)
        self.serve("approving", approve)
        self.approved.append(self.versions)

    def erase(self):
        own = sorted(self.patients.keys() - self.erased)
        self._erase("erasure", self.chance.choice(own))

    def erase_from_the_library(self):
        self._erase("erasure: library", self.chance.choice(sorted(self.library.values())))

    def _erase(self, name, patient):
        def command():
            with suppress(Refused):  # all of it went before the kill
                erase(Store(self.home), "soak", patient)

        with self.store() as store, store.read() as db:
            query = f"SELECT digest {OF_PATIENTS} WHERE key = ? AND digest NOT NULL"
            digests = [digest for (digest,) in db.execute(query, (patient,))]
        entries = archive.read_entries(archive.location(self.home, DEMO))
        digests += [entry.digest for entry in entries if entry.patient == patient]
        self.insist(name, command)
        self.erased.add(patient)
        with self.store() as store, store.read() as db:
            assert files.on_disk(self.home) == files.named(db), f"an image of {patient} is there"
        # Results name the library's images by their hashes, so those are sought in the library alone.
        for place, marks in ((self.home, [patient]), (self.home / "commissioned", digests)):
            found = subprocess.run(["grep", "-rlaiFf-", place], input="\n".join(marks).encode())
            assert found.returncode == 1, f"{patient} is still there"

    def back_up_and_restore(self):
        """The site goes on in the restored folder."""
        self.made += 1
        file, old = self.folder / "backups" / f"{self.made}", self.home
        if self.chance.random() < 0.3:
            encryption.add_key(old, self.public)
        if in_a_folder := self.chance.random() < 0.5:  # the same one each time
            (file := self.folder / "nightly").mkdir(exist_ok=True)
            self.insist("backup", lambda: back_up(Store(old), file))
        else:
            self.insist("backup", lambda: file.exists() or back_up(Store(old), file))
            assert list(file.parent.iterdir()) == [file] or _only_empty_drafts(file.parent, file)
        self.home = self.folder / f"home-{self.made}"

        def is_whole():
            return (self.home / "store.sqlite").exists() and not (self.home / ".restoring").exists()

        def whole_or_shut():
            if is_whole():
                self.check()
            elif self.home.exists() and any(self.home.iterdir()):
                with suppress(StoreError), self.store():
                    raise AssertionError("a restore that was cut short opens")

        key = self.folder / "site.key"
        self.insist("restore", lambda: is_whole() or restore(file, self.home, key), whole_or_shut)
        (old / "cache.sqlite").rename(self.home / "cache.sqlite")
        shutil.rmtree(old)
        if not in_a_folder:
            file.unlink()

    def check(self):
        with self.store() as store:
            assert files.sweep(store)
        with self.store() as store, store.read() as db:
            integrity.check_all(store)
            assert files.on_disk(self.home) == files.named(db)
            assert not db.execute("PRAGMA foreign_key_check").fetchall()
            assert audit.verify(store).problem is None
            log = Counter(map(tuple, db.execute("SELECT action, case_id FROM audit")))
            self._check_cases(store, db, log)
            self._check_versions(log)
            assert not db.execute("SELECT 1 FROM uploads").fetchone()
            assert not db.execute("SELECT 1 FROM jobs WHERE state = 'failed'").fetchone()
        sent = Counter(
            path.name.partition(" ")[0] for path in (self.folder / "archive").glob("* *")
        )
        assert set(sent.values()) <= {1}, "one UID was sent with two contents"
        assert len(sent) == 2 * sum(n for (action, _), n in log.items() if action == "sent to PACS")

    def _check_cases(self, store, db, log):
        rows = db.execute(
            f"""SELECT cases.id, cases.uid, source, cases.status, key,
            (SELECT count(*) FROM jobs WHERE case_id = cases.id),
            (SELECT count(*) FROM results WHERE case_id = cases.id),
            (SELECT count(*) FROM reviews WHERE visit = cases.visit) {OF_PATIENTS}"""
        ).fetchall()
        found = []
        for number, uid, source, status, patient, queued, results, signatures in rows:
            found.append(patient)
            assert self.patients[patient] in (None, uid), f"{patient} was lost and taken in again"
            self.patients[patient] = uid
            assert queued == log["case added", number] == 1, patient
            assert results == log["judged", number] <= 1, patient
            assert patient not in self.judged or status in ("suggested", "deferred"), patient
            assert signatures == log["signed", number] == (patient in self.signed), patient
            assert signatures == log["put in the outbox", number], patient
            owed = signatures if source.startswith("pacs:") else 0
            assert log["sent to PACS", number] == owed, patient
        assert sorted(found) == sorted(self.patients.keys() - self.erased)
        erased = [count for (action, _), count in log.items() if action == "erased"]
        assert erased == [1] * len(self.erased & self.patients.keys())

    def _check_versions(self, log):
        kept = versions.listing(self.home, DEMO)
        made = [*range(1, self.versions + 1)]
        assert [each.record.version for each in kept] == made[-versions.KEPT :]
        assert log["commissioning drafted", None] == self.versions
        assert log["commissioning approved", None] == len(self.approved)
        assert [each.record.version for each in kept if each.in_force] == self.approved[-1:]
        for each in kept:
            assert each.record.id in each.path.with_suffix(".html").read_text()
            with zipfile.ZipFile(each.path) as file:
                assert file.testzip() is None
        for suffix in (".zip", ".html"):
            in_force = archive.location(self.home, DEMO).with_suffix(suffix)
            assert in_force.read_bytes() == kept[-1].path.with_suffix(suffix).read_bytes()

    def day(self):
        """Each deed once, in a random order but for the arrivals."""
        arrivals = [self.on_the_page, self.as_a_batch, self.in_a_folder, self.from_the_pacs]
        others = [self.sign, self.erase, self.back_up_and_restore]
        slow = [self.commission, self.erase_from_the_library]
        for deeds in (arrivals, others):
            self.chance.shuffle(deeds)
        for deed in [*arrivals, self.erase, self.judge, *others, *slow]:
            deed()
            self.check()


def _only_empty_drafts(folder, file):
    return all(path == file or not any(path.iterdir()) for path in folder.iterdir())


def _submit(store, tray):
    shown = uploads.version([key for key, _ in uploads.listing(store, USER, tray)])
    with suppress(Refused):  # the tray is empty: it was submitted before the kill
        if tray == "case":
            submission.submit_case(
                store, Order(USER, "workstation", DEMO, "tools"), Context(), shown
            )
        else:
            submit_batch(store, USER, DEMO, "tools", shown)


def _pacs(**more):
    callers = [{"title": "A", "address": "127.0.0.1"}]
    routes = [{"modality": "OT", "task": DEMO, "protocol": "tools"}]
    return Pacs(port=free_port(), callers=callers, routes=routes, **more)


@contextmanager
def _archive(folder):
    """Keeps an empty file for each object, named by its UID and its content's hash."""

    def keep(event):
        content = hashlib.sha256(event.request.DataSet.getvalue()).hexdigest()
        write_text(folder / f"{event.request.AffectedSOPInstanceUID} {content}", "")
        return 0

    (entity := AE("A")).supported_contexts = AllStoragePresentationContexts
    handlers = [(evt.EVT_C_STORE, keep)]
    yield entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers).server_address[
        1
    ]


def soak(services, folder, kills, seed):
    """A new site every few days, since each check reads the whole site."""
    counts, known = Counter(), {}
    with scripted(services):
        while counts.total() < kills:
            site = Site(services, Path(tempfile.mkdtemp(dir=folder)), f"{seed} {counts.total()}")
            site.known = known
            for _ in range(4):
                if counts.total() + site.kills.total() < kills:
                    site.day()
            counts += site.kills
            shutil.rmtree(site.folder)
    return counts


def main():
    kills, seed = (int(word) for word in (*sys.argv[1:], *("1000", "0")[len(sys.argv) - 1 :]))
    began, folder = time.monotonic(), Path(tempfile.mkdtemp())  # which stays if a check fails
    counts = soak(
        Services.open(load_settings(home=folder / "first", threads=1)), folder, kills, seed
    )
    shutil.rmtree(folder)
    for name, count in sorted(counts.items()):
        print(f"{count:5} {name}")
    print(
        f"{counts.total():5} kills in {time.monotonic() - began:.0f} s. Nothing was lost or doubled."
    )


if __name__ == "__main__":
    main()
