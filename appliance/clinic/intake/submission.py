"""The one way into the store, for a page, a batch, a watched folder and the PACS alike."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from appliance.clinic import audit
from appliance.clinic.database import Store, files
from appliance.clinic.database.connection import Db
from appliance.clinic.intake import arrivals, uploads
from appliance.clinic.records import (
    cases,
    corrections,
    filing,
    identity,
    patients,
    pictures,
    results,
    shared_files,
    visits,
)
from appliance.clinic.records.cases import Order, StoredCase
from appliance.clinic.records.filing import Place
from appliance.clinic.records.identity import IdentityDoubt
from appliance.domain import (
    MAX_PICTURES,
    Assessment,
    Case,
    Context,
    Filing,
    Refused,
    Task,
    UnreadableFile,
)
from appliance.domain.case import differences
from appliance.domain.filing import lesion_key
from appliance.imaging import read_picture
from appliance.imaging.taken import day_taken

SOP_INSTANCE_UID = "00080018"
RECENT = 100  # images among which the other files of a scored visit are looked for


@dataclass(frozen=True)
class Arrival:
    image: int
    visit: int
    is_new: bool  # false if the visit had these very bytes already


def take_in(
    db: Db,
    order: Order,
    name: str,
    data: bytes,
    context: Context | None = None,
    filed: Filing | None = None,
    *,
    visit: int | None = None,
    day: date | None = None,
    queue: bool = True,
) -> Arrival:
    """File an image under its patient, lesion and visit, and queue it.

    What a person, a table or a path says comes first, and the file fills the gaps. `day` stands in
    for today where neither gives the date. With `visit`, the image goes into that one.
    """
    context, filed, doubt, instance = _with_its_own_details(data, context, filed)
    filed = filed.completed(Filing(taken=day))
    where = None if visit else filing.place(db, context, filed, doubt)
    content = files.name_of(data)
    if data != pictures.TOO_LARGE and (known := _same_bytes(db, content, visit, where, filed)):
        return known
    number = cases.add(db, order, name, data, context, filed, visit=visit, where=where, queue=queue)
    query = "UPDATE cases SET content = ?, instance = ? WHERE id = ? RETURNING visit"
    ((visit,),) = db.execute(query, (content, instance, number)).fetchall()
    shared_files.mark_if_repeated(db, number, content)
    for (earlier,) in db.execute("SELECT id FROM cases WHERE instance = ?", (instance,)).fetchall():
        doubt_if_refiled(db, earlier, number)
    return Arrival(number, visit or 0, True)


def doubt_if_refiled(db: Db, earlier: int, again: int) -> None:
    """If an image has come again as another patient's or lesion's, the first may be misfiled."""
    first = visits.load(db, earlier)
    second = visits.load(db, again)
    if first.doubt or second.doubt == "header":  # that one is itself the misfiled one
        return
    lesions = {first.lesion, second.lesion}
    if first.patient != second.patient or (len(lesions) > 1 and None not in lesions):
        corrections.put_in_doubt(db, earlier, "resent")


def _with_its_own_details(
    data: bytes, context: Context | None, filed: Filing | None
) -> tuple[Context, Filing, IdentityDoubt | None, str | None]:
    """The details with what the file itself states, any doubt about them, and its DICOM UID."""
    from appliance.imaging.header import header_in  # slow to import

    context = filing.without_placeholder(context or Context())
    filed = filed or Filing()
    if not (header := header_in(data)):
        return context, filed.completed(Filing(taken=day_taken(data, filed.born))), None, None
    instance = header.tags.get(SOP_INSTANCE_UID, {}).get("Value", [None])[0]
    if header.contradiction(context, filed):
        return context, filed, "header", instance
    doubt: IdentityDoubt | None = "garbled" if header.garbled and not filed.name else None
    return header.completed(context), filed.completed(header.filing), doubt, instance


def _same_bytes(
    db: Db, content: str, visit: int | None, where: Place | None, filed: Filing
) -> Arrival | None:
    """Find these bytes in that visit, or in one of the same patient, lesion and day."""
    for image, its_visit in db.execute("SELECT id, visit FROM cases WHERE content = ?", (content,)):
        row = filing.row_of(db, its_visit)
        if its_visit == visit or (
            where
            and where.patient
            and (row["patient"], row["taken"]) == (where.patient, where.taken)
            and (
                row["lesion"] == where.lesion is not None
                or lesion_key(filed.lesion) in (None, lesion_key(filing.details_of(row)[1].lesion))
            )
        ):
            return Arrival(image, its_visit, False)
    return None


def submit_case(
    store: Store,
    order: Order,
    context: Context,
    shown: str,
    tray: str = "case",
    filed: Filing | None = None,
    has_lesion: bool = False,
    visit: int | None = None,
) -> int:
    """Turn a tray's files into one visit, or add them to `visit`. Returns the first new image.

    A refusal leaves them in the tray.
    """
    keys = uploads.chosen(store, order.user, tray, shown)
    with store.write() as db:
        uploaded = [uploads.take(db, key) for key in keys]
        context, filed = _of_one_patient(uploaded, context, filed or Filing())
        if visit and visits.load(db, visit).signature:
            raise Refused("This visit has been signed, so it takes no more images.")
        if not visit:
            filed = _of_one_day(uploaded, filed)
            corrections.check_details(db, context, filed)
            patient = identity.match(db, context, filed).patient
            if patient and not filed.born:
                context = patients.with_age(db, patient.id, context, filed.taken or date.today())
        if has_lesion and context.group and not filed.lesion:
            filed = filed.replace(lesion=patients.new_lesion_name(db, context.group))
        new = list[int]()
        for name, data in uploaded:
            arrival = take_in(db, order, name, data, context, filed, visit=visit)
            if arrival.is_new:
                visit = arrival.visit
                new.append(arrival.image)
        if not new:
            raise Refused(f"Visit {arrival.visit} has this very file already.")
        if len(visits.load(db, new[0]).images) > MAX_PICTURES:
            raise Refused(
                f"A visit may have {MAX_PICTURES} images, with those that it has already."
            )
    return new[0]


def _of_one_patient(
    uploaded: list[tuple[str, bytes]], context: Context, filed: Filing
) -> tuple[Context, Filing]:
    """What was typed and what the DICOM headers add, unless any two contradict each other."""
    from appliance.imaging.header import header_in  # slow to import

    typed = context, filed
    for name, data in uploaded:
        if header := header_in(data):
            if header.garbled and not filed.name:
                raise Refused(f"{name}: the patient's name in it may be garbled. Type the name.")
            if why := header.contradiction(*typed):
                raise Refused(f"{name}: {why}")
            told = header.filing.replace(width_mm=None)  # that is one image's
            told = told.replace(name=None) if header.garbled else told
            if differing := differences(context, filed, header.context, told):
                raise Refused(
                    f"{name} has another {differing[0]} than a DICOM file before it. "
                    "A visit is one patient's."
                )
            context = header.completed(context)
            filed = filed.completed(told)
    # A header that is at odds with itself is not the user's slip.
    if filed.born and typed[0].age is None and not typed[1].born:
        context = context.replace(age=None)
    return context, filed


def _of_one_day(uploaded: list[tuple[str, bytes]], filed: Filing) -> Filing:
    """The typed date, or else the day on which the photographs were taken."""
    if filed.width_mm and len(uploaded) > 1:
        raise Refused(
            "Each image has its own width, so leave the field empty here. Then, on the visit's page, "
            'choose each image and enter its width under "Correct details".'
        )
    days = sorted({day for _, data in uploaded if (day := day_taken(data, filed.born))})
    if not filed.taken and len(days) > 1:
        raise Refused(
            f"These photographs were taken on different days, from {days[0]} to {days[-1]}. "
            "Submit each day's as a visit of its own, or type the date of the visit."
        )
    return filed.completed(Filing(taken=days[0] if days else None))


def open_case(store: Store, stored: StoredCase) -> Case:
    """Load a stored image for the engine.

    The first time, the file is replaced by the picture that is judged and its DICOM details.
    """
    if not stored.digest:
        image = pictures.image(store, stored.id)
        if image.data == pictures.TOO_LARGE:
            raise UnreadableFile(f"The file is too large: over {uploads.MAX_BYTES // 10**6} MB.")
        if not image.decoded:  # another worker may have been quicker
            picture = read_picture(image.data)
            kept = pictures.as_stored(picture, image.data)
            with store.write() as db:
                pictures.keep_decoded(db, stored.id, kept, picture.digest)
    return Case(stored.file, pictures.picture(store, stored.id), stored.context)


def add_scored_file(store: Store, task: Task, result: Assessment) -> None:
    """Put a command-line result on the worklist, once. The files of one visit stay together."""
    try:
        picture = read_picture(path := Path(result.file))
    except UnreadableFile:
        return
    if picture.digest != result.provenance.image_hash:
        return
    small = path.stat().st_size <= uploads.MAX_BYTES
    data = path.read_bytes() if small else pictures.TOO_LARGE
    kept = pictures.as_stored(picture, data if small else b"")
    made_by = result.provenance.model_dump(exclude={"seconds", "tokens"})
    with store.write() as db:
        if arrivals.mark_seen(db, str(path.absolute()), made_by):
            order = Order(audit.CONSOLE, "command line", task.name)
            filed = picture.header.filing if picture.header else None
            visit = _scored_visit(db, result)
            new = take_in(
                db, order, result.file, data, result.context, filed, visit=visit, queue=False
            )
            if new.is_new:
                pictures.keep_decoded(db, new.image, kept, picture.digest)
                results.save(db, new.image, result, task)


def _scored_visit(db: Db, result: Assessment) -> int | None:
    """The unsigned visit that a file just before this one began, if `score` judged both as one."""
    query = f"""SELECT visit FROM (SELECT * FROM cases ORDER BY id DESC LIMIT {RECENT}) AS latest
        JOIN results ON results.id = latest.result JOIN visits ON visits.id = visit
        WHERE source = 'command line' AND latest.task = ? AND signature IS NULL AND file != ?
        AND json_extract(assessment, '$.visit') = ?
        AND json_extract(assessment, '$.provenance.protocol') = ?
        AND json_extract(assessment, '$.provenance.commissioning') IS ?"""
    made_by = result.provenance
    values = made_by.task, result.file, result.visit, made_by.protocol, made_by.commissioning
    return next((visit for (visit,) in db.execute(query, values)), None)
