"""On the System page: searching, verifying and downloading the audit log."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gradio as gr
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, Response, StreamingResponse

from appliance.clinic import audit, audit_search
from appliance.ui.station import Session, Station, answer_block, block

# Numbers of entries.
LATEST = 15
FOUND = 200
AT_ONCE = 5000


def build(station: Station, looks: list[Any]) -> None:
    """`looks` are the events at which the page is drawn again."""
    block(
        f'<h2>Audit log <small><a href="{station.settings.server.path}/own/audit.jsonl" download>'
        "Download the whole log</a></small></h2>"
    )
    wanted = gr.Textbox(
        label="Search the audit log", placeholder="Any words of an entry, such as: smith signed"
    )
    with gr.Row():
        searching = gr.Button("Search", size="md")
        verifying = gr.Button("Verify the audit log", size="md")
    answer = answer_block()
    trouble = answer_block()
    found = block()

    def latest(session: Session, text: object) -> Any:
        if session.user.role == "clinician" or str(text or "").strip():
            return gr.skip()
        entries = audit_search.search(station.store, "", LATEST)
        return station.render("audit", entries=entries, title="The latest entries")

    def search(_: Session, text: object) -> str:
        if not (entries := audit_search.search(station.store, str(text or ""), FOUND)):
            return station.notice("No entry has all of these words.")
        return station.render("audit", entries=entries, title=f"The latest {len(entries)} found")

    def verify(_: Session) -> str:
        result = audit.verify(station.store)
        if result.problem:
            return station.notice("The audit log is not intact.", warning=result.problem)
        return station.notice(f"Intact: {result.entries} entries. Head: {result.head}")

    station.on(looks, latest, [wanted], [found], answer=trouble, auditor=True)
    on = partial(station.on, answer=answer, auditor=True, administrator=True)
    on([wanted.submit, searching.click], search, [wanted], [found])
    on([verifying.click], verify, [], [answer])


def routes(station: Station) -> APIRouter:
    router = APIRouter()
    store = station.store

    def lines() -> Iterator[str]:
        """In short reads, since a long one would keep erased rows in the store's files."""
        seq = 0
        while True:
            with store.read() as db:
                rows = audit.after(db, seq, AT_ONCE).fetchall()
            if not rows:
                return
            yield audit.as_lines(rows)
            seq = rows[-1]["seq"]

    @router.get("/own/audit.jsonl")
    def download(request: Request) -> Response:
        user = request.state.user
        if user.role == "clinician":
            return PlainTextResponse("Only an administrator or an auditor can do this.", 403)
        with store.write() as db:
            audit.record(db, user.name, "downloaded the audit log")
        name = {"Content-Disposition": 'attachment; filename="audit.jsonl"'}
        return StreamingResponse(lines(), media_type="application/jsonl", headers=name)

    return router
