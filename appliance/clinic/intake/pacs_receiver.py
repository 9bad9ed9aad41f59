"""C-ECHO and C-STORE, for configured callers only."""

import hashlib
import ipaddress
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from appliance.clinic import audit, dicom_network
from appliance.clinic.database import Store, StoreError
from appliance.clinic.intake import arrivals, submission, uploads
from appliance.clinic.records.cases import Order
from appliance.config.server import Pacs, Route
from appliance.domain import SetupError
from appliance.imaging.syntaxes import best_syntax

STORED = 0x0000
NOT_ROUTED = 0x0124
OUT_OF_RESOURCES = 0xA700
NOT_UNDERSTOOD = 0xC000
CALLER_UNKNOWN = (0x01, 0x01, 0x03)
QUIET_SECONDS = 600  # before the same refusal of one address is audited again
log = logging.getLogger("appliance")


@contextmanager
def listening(pacs: Pacs, store: Store) -> Iterator[None]:
    """Run the DICOM receiver for the length of the block."""
    entity = AE(pacs.title)
    entity.require_called_aet = True
    entity.add_supported_context(Verification)
    for context in AllStoragePresentationContexts:
        if context.abstract_syntax and "Image Storage" in context.abstract_syntax.name:
            entity.add_supported_context(context.abstract_syntax, ALL_TRANSFER_SYNTAXES)
    refusals = _Refusals(store)
    handlers: Any = [
        (evt.EVT_REQUESTED, _admit, [pacs, refusals]),
        (evt.EVT_REJECTED, _rejected, [refusals]),
        (evt.EVT_C_STORE, _store, [pacs, store]),
    ]
    tls = None
    if pacs.tls and pacs.tls.incoming:
        tls = dicom_network.for_listening(pacs.tls)
        handlers.append((evt.EVT_CONN_OPEN, dicom_network.shake_hands, [refusals.record]))
    try:
        entity.start_server(
            (pacs.host, pacs.port), block=False, ssl_context=tls, evt_handlers=handlers
        )
    except OSError as error:
        raise SetupError(
            f"The DICOM port {pacs.port} cannot be opened: {error.strerror}."
        ) from None
    try:
        yield
    finally:
        entity.shutdown()


class _Refusals:
    """Writes refused callers to the audit log, though not so often that one could fill the disk."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: dict[tuple[str, str], float] = {}
        self._turn = threading.Lock()

    def record(self, address: str, why: str, title: str = "") -> None:
        now = time.monotonic()
        with self._turn:
            self._recent = {key: at for key, at in self._recent.items() if now - at < QUIET_SECONDS}
            if (address, why) in self._recent:
                return
            self._recent[address, why] = now
        with suppress(StoreError), audit.from_client(address), self._store.write() as db:
            audit.record(db, audit.SYSTEM, "DICOM caller refused", title=title, why=why)


def _rejected(event: Any, refusals: _Refusals) -> None:
    """pynetdicom itself rejects a call to another title, and one association too many."""
    caller = event.assoc.requestor
    why = event.assoc.acceptor.primitive.reason_str
    refusals.record(caller.address, why, caller.primitive.calling_ae_title)


def _admit(event: Any, pacs: Pacs, refusals: _Refusals) -> None:
    """Reject a caller unless both its title and its address are configured."""
    caller = event.assoc.requestor
    address = ipaddress.ip_address(caller.address)
    claimed = caller.primitive.calling_ae_title, getattr(address, "ipv4_mapped", None) or address
    if claimed not in [(known.title, known.address) for known in pacs.callers]:
        log.warning("A DICOM caller at %s was refused: it is not configured.", address)
        refusals.record(caller.address, "not configured", caller.primitive.calling_ae_title)
        event.assoc.acse.send_reject(*CALLER_UNKNOWN)
        event.assoc.kill()
    else:
        _narrow_offers(event.assoc)


def _narrow_offers(association: Any) -> None:
    """pynetdicom would choose by our order. The sender's first choice is usually how it is stored."""
    ours = {
        context.abstract_syntax: context.transfer_syntax
        for context in association.acceptor.supported_contexts
    }
    for offer in association.requestor.primitive.presentation_context_definition_list:
        known = ours.get(offer.abstract_syntax, ())
        if shared := [syntax for syntax in offer.transfer_syntax if syntax in known]:
            offer.transfer_syntax = [best_syntax(shared)]


def find_route(pacs: Pacs, modality: str, body_part: str) -> Route | None:
    """The first configured route that takes this modality and body part."""
    fits = (
        route
        for route in pacs.routes
        if route.modality.upper() == modality.upper()
        and (route.body_part or body_part).upper() == body_part.upper()
    )
    return next(fits, None)


def _store(event: Any, pacs: Pacs, store: Store) -> int:
    """Handle a C-STORE. Success is answered only once the object is on disk."""
    try:
        image = event.dataset
        data = event.encoded_dataset()
        route = find_route(
            pacs, str(image.get("Modality") or ""), str(image.get("BodyPartExamined") or "")
        )
        uid = str(image.SOPInstanceUID)
        if not (image.StudyInstanceUID and image.SeriesInstanceUID):
            return NOT_UNDERSTOOD
    except Exception:  # pydicom raises all kinds
        return NOT_UNDERSTOOD
    if route is None:
        return NOT_ROUTED
    if len(data) > uploads.MAX_BYTES:
        return OUT_OF_RESOURCES
    order = Order(
        audit.SYSTEM, f"pacs:{event.assoc.requestor.ae_title}", route.task, route.protocol
    )
    try:
        with audit.from_client(event.assoc.requestor.address), store.write() as db:
            if arrivals.mark_seen(db, route.task, uid, hashlib.sha256(data).hexdigest()):
                submission.take_in(db, order, f"{uid}.dcm", data)
    except StoreError:
        return OUT_OF_RESOURCES
    return STORED
