"""Sends signed reports to the PACS, into the study of each image that came from it."""

import io
import socket
from collections.abc import Mapping
from typing import Any

from pydicom import Dataset, dcmread
from pydicom.uid import (
    EncapsulatedPDFStorage,
    EnhancedSRStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    KeyObjectSelectionDocumentStorage,
)
from pynetdicom import AE

from appliance.clinic import audit, dicom_network
from appliance.clinic.database import Store
from appliance.clinic.delivery import deliveries, signed_report
from appliance.clinic.delivery.deliveries import Delivery
from appliance.clinic.delivery.dicom_reports import replies
from appliance.clinic.delivery.sender import Sender, Unreachable
from appliance.clinic.records import cases, pictures
from appliance.config.server import Archive, Pacs
from appliance.domain import SetupError

STORED, DUPLICATE, WARNING = 0x0000, 0x0111, 0xB  # the last is the first digit of a status
REPORTS = (EnhancedSRStorage, EncapsulatedPDFStorage)
SILENT = "The archive does not answer."
# The images that still need this version: the visit's own, and any that has left it.
_UNREPORTED = """SELECT cases.id, coalesce(number, 0) + 1, coalesce(series, 1) FROM cases
    LEFT JOIN pacs_reports ON image = cases.id
    WHERE cases.id IN (SELECT id FROM cases WHERE visit = :visit
        UNION SELECT image FROM pacs_reports WHERE visit = :visit)
    AND source LIKE 'pacs:%' AND digest NOT NULL AND coalesce(report, 0) < :report"""


class PacsSender(Sender):
    destination = "pacs"
    title = "the PACS"
    patience = 3  # fewer would be explained by a restart of the archive

    def __init__(self, store: Store, pacs: Pacs, archive: Archive) -> None:
        super().__init__(store)
        self.pacs = pacs
        self.archive = archive

    def send(self, delivery: Delivery) -> None:
        self._make(delivery)
        query = "SELECT id, data FROM dicom_objects WHERE delivery = ? AND NOT taken ORDER BY id"
        with self.store.read() as db:
            rows = db.execute(query, (delivery.id,)).fetchall()
        if objects := {key: dcmread(io.BytesIO(data)) for key, data in rows}:
            self._store(objects)
        with self.store.write() as db:
            query = "SELECT count(*) FROM dicom_objects WHERE delivery = ? AND taken"
            if taken := db.execute(query, (delivery.id,)).fetchone()[0]:
                audit.record(db, audit.SYSTEM, "sent to PACS", delivery.visit, objects=taken)
            deliveries.finish(db, delivery)

    def _make(self, delivery: Delivery) -> None:
        """Make and keep this version's objects, for each image that has none yet."""
        with self.store.read() as db:
            wanted = [
                (cases.load(db, image), pictures.header(db, image), number, series)
                for image, number, series in db.execute(_UNREPORTED, vars(delivery)).fetchall()
            ]
        if not wanted:
            return
        report = signed_report.as_issued(self.store, delivery.report)
        notice = signed_report.withdrawal(report, "The image was filed under the wrong visit.")
        for image, header, number, series in wanted:
            stays = image.visit == delivery.visit
            objects = replies(self.pacs, report if stays else notice, image, header, number, series)
            files = [(delivery.id, _as_file(each)) for each in objects]
            with self.store.write() as db:
                if not db.execute(
                    "SELECT 1 FROM deliveries WHERE id = ?", (delivery.id,)
                ).fetchone():
                    return  # erased meanwhile
                db.execute(
                    "REPLACE INTO pacs_reports VALUES (?1, ?2, ?3, ?4, ?2)",
                    (image.id, number, delivery.report, delivery.visit if stays else None),
                )
                db.executemany("INSERT INTO dicom_objects (delivery, data) VALUES (?, ?)", files)

    def _store(self, objects: Mapping[int, Dataset]) -> None:
        """Send each object of a kind that the archive takes. Raises SetupError if one fails."""
        link = self._associate()
        problem = None
        try:
            kinds = {context.abstract_syntax for context in link.accepted_contexts}
            for key, each in objects.items():
                # A rejection note goes only after the PDF that replaces the rejected one.
                is_note = each.SOPClassUID == KeyObjectSelectionDocumentStorage
                skipped = is_note and (problem or EncapsulatedPDFStorage not in kinds)
                if skipped or each.SOPClassUID not in kinds:
                    continue
                status = link.send_c_store(each).get("Status") if link.is_established else None
                if status is None:
                    problem = SILENT
                elif status in (STORED, DUPLICATE) or status >> 12 == WARNING:
                    with self.store.write() as db:
                        db.execute("UPDATE dicom_objects SET taken = 1 WHERE id = ?", (key,))
                elif not is_note:  # an archive may refuse such notes, and later reports must go on
                    problem = f"The archive did not store it (status {status:04X})."
        finally:
            link.release()
        if problem:
            raise SetupError(problem)

    def _associate(self) -> Any:
        """Open an association with the archive. Raises Unreachable with the reason."""
        entity = AE(self.pacs.title)
        entity.connection_timeout = 10
        for kind in (*REPORTS, KeyObjectSelectionDocumentStorage):
            entity.add_requested_context(kind, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        files = self.pacs.tls
        host = self.archive.host
        tls = dicom_network.for_calling(files) if files and files.outgoing else None
        try:
            link = entity.associate(
                host,
                self.archive.port,
                ae_title=self.archive.title,
                tls_args=(tls, host) if tls else None,
            )
        except socket.gaierror:
            raise Unreachable(f"The archive's name, {host}, cannot be found.") from None
        if link.is_established and any(
            x.abstract_syntax in REPORTS for x in link.accepted_contexts
        ):
            return link
        link.release()
        if tls and tls.failure:
            raise Unreachable(f"TLS with the archive failed ({tls.failure}).")
        if link.rejected_contexts:
            raise Unreachable("The archive takes neither structured reports nor PDFs.")
        raise Unreachable("The archive refused the association." if link.is_rejected else SILENT)


def _as_file(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
