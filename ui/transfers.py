"""Uploads and downloads. They go straight to and from the store, never through Gradio's cache."""

from pathlib import PurePath
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, Response
from starlette.concurrency import run_in_threadpool

from appliance.clinic import audit
from appliance.clinic.delivery.batch_results import as_csv, as_jsonl
from appliance.clinic.delivery.fhir import as_fhir
from appliance.clinic.delivery.page_pdf import page_as_pdf
from appliance.clinic.delivery.pdf import as_pdf
from appliance.clinic.delivery.signed_report import visit_report
from appliance.clinic.intake import uploads
from appliance.clinic.jobs import batches
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records import cases, pictures, visits
from appliance.commissioning.versions import load_thumbnail, read_report
from appliance.committee.forecast import read_typed_mix
from appliance.domain import MAX_PICTURES, Refused, UnreadableFile
from appliance.imaging import read_picture
from appliance.imaging.folders import is_litter
from appliance.imaging.thumbnail import small_jpeg
from appliance.tables.files import TABLES
from appliance.ui.station import Station

NAMED = 3  # files of a tray that the page lists
ADMINISTRATORS = ("commission", "pathology")  # trays


def upload_routes(station: Station) -> APIRouter:
    router = APIRouter(prefix="/own/tray/{tray}")
    store = station.store

    def owner(request: Request, tray: str) -> str:
        user = request.state.user
        if tray not in uploads.TRAYS or (tray in ADMINISTRATORS and user.role != "administrator"):
            raise Refused("You cannot upload here.")
        return str(user.name)

    @router.get("")
    def listing(request: Request, tray: str) -> dict[str, Any]:
        files = uploads.listing(store, owner(request, tray), tray)
        version = uploads.version([key for key, _ in files])
        return {
            "count": len(files),
            "names": [name for _, name in files[: MAX_PICTURES if tray == "case" else NAMED]],
            "previews": files if tray == "case" else [],
            "tables": [name for _, name in files if _is_table(name)][:NAMED],
            "version": version,
        }

    @router.get("/{key}.jpg")
    def preview(request: Request, tray: str, key: int) -> Response:
        if key not in dict(uploads.listing(store, owner(request, tray), tray)):
            raise Refused("This file is no longer among your uploads.")
        try:
            picture = read_picture(uploads.content(store, key))
        except UnreadableFile as error:
            raise Refused(str(error)) from None
        return Response(small_jpeg(picture.preview), media_type="image/jpeg")

    @router.post("")
    async def add(request: Request, tray: str) -> None:
        # In a header, since addresses end up in a proxy's log.
        user = owner(request, tray)
        name = unquote(request.headers.get("x-file-name", "image"))
        if not any(map(is_litter, name.split("/"))):
            await run_in_threadpool(uploads.add, store, user, tray, name, await request.body())
        if tray in ("batch", "commission") and _is_table(name) and "/" not in name:
            await run_in_threadpool(keep_latest_table, user, tray)

    def keep_latest_table(user: str, tray: str) -> None:
        """A table that is dropped by itself is a correction of the one before."""
        tables = [key for key, name in uploads.listing(store, user, tray) if _is_table(name)]
        uploads.remove(store, tables[:-1])

    @router.delete("")
    def clear(request: Request, tray: str) -> None:
        uploads.clear(store, owner(request, tray), tray)

    return router


def download_routes(station: Station) -> APIRouter:
    router = APIRouter(prefix="/own")
    store = station.store
    home = station.settings.home

    @router.get("/case/{number}/image.png")
    def image(request: Request, number: int) -> Response:
        case = cases.find(store, number)
        if not case.digest:
            raise Refused("This file gave no picture.")
        cases.audit_access(store, request.state.user.name, "saw image", case)
        return Response(pictures.image(store, number).data, media_type="image/png")

    @router.get("/case/{number}/thumbnail.jpg")
    def thumbnail(number: int) -> Response:
        if not cases.find(store, number).digest:
            raise Refused("This file gave no picture.")
        return Response(pictures.thumbnail(store, number), media_type="image/jpeg")

    @router.get("/case/{number}/report.{form}")
    def report(request: Request, number: int, form: Literal["pdf", "json", "fhir"]) -> Response:
        visit = visits.find(store, number)
        if visit.hidden_from(request.state.user):
            raise Refused("Save your own reading first.")
        signed = visit_report(store, visit)
        number = visit.number
        cases.audit_access(store, request.state.user.name, f"downloaded {form}", visit.lead)
        if form == "pdf":
            return _file(as_pdf(signed), f"case-{number}.pdf", "application/pdf", "inline")
        if form == "json":
            return _file(
                signed.model_dump_json(indent=1), f"case-{number}.json", "application/json"
            )
        resource = as_fhir(signed, as_pdf(signed), station.settings.fhir)
        return _file(resource, f"case-{number}.fhir.json", "application/fhir+json")

    @router.get("/batch/{number}/results.{form}")
    def results(request: Request, number: int, form: Literal["csv", "jsonl"]) -> Response:
        user = request.state.user
        if user.blind:
            raise Refused('A batch\'s results are hidden while "Read first" is on.')
        with store.read() as db:
            members = [cases.load(db, key) for key in batches.members(db, number)]
            if not members or batches.is_held(db, number):
                raise Refused("This batch has no results yet.")
        with store.write() as db:
            audit.record(db, user.name, f"downloaded {form}", batch=number)
        if form == "jsonl":
            return _file(as_jsonl(members), f"batch-{number}.jsonl", "application/jsonl")
        tasks = tasks_of(home, {case.task for case in members})
        return _file(as_csv(members, tasks), f"batch-{number}.csv", "text/csv")

    @router.get("/task/{task}/similar/{digest}.jpg")
    def similar(task: str, digest: str) -> Response:
        thumbnail = load_thumbnail(home, station.task(task).name, digest)
        return Response(thumbnail, 200 if thumbnail else 404, media_type="image/jpeg")

    @router.get("/task/{task}/report.{form}")
    def commissioning_report(
        task: str,
        form: Literal["html", "pdf"],
        version: Annotated[int, Query(ge=0, lt=10**9)] = 0,
        mix: str = "",
    ) -> Response:
        name = station.task(task).name
        page = read_report(home, name, version, read_typed_mix(mix))
        if form == "html":
            return HTMLResponse(page)
        return _file(page_as_pdf(page), f"{name}-report.pdf", "application/pdf", "inline")

    return router


def _is_table(name: str) -> bool:
    return PurePath(name).suffix.lower() in TABLES


def _file(content: bytes | str, name: str, kind: str, how: str = "attachment") -> Response:
    return Response(
        content, media_type=kind, headers={"Content-Disposition": f'{how}; filename="{name}"'}
    )
