"""Puts the pages, the routes and the guard together."""

import gradio as gr
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, PlainTextResponse, Response
from gradio.components.navbar import Navbar
from starlette.types import ASGIApp

from appliance import __version__
from appliance.clinic.database import StoreError
from appliance.domain import SetupError, fingerprint
from appliance.ui import erasures, login, manual, monitoring, transfers
from appliance.ui.guard import Guard
from appliance.ui.pages import (
    atlas,
    audit_log,
    batch,
    case,
    new_case,
    patient,
    quality,
    system,
    worklist,
    workup,
)
from appliance.ui.station import HERE, Station
from appliance.ui.sub_path import SubPath

STYLE = HERE / "static" / "app.css"
PAGES = (
    ("Worklist", "/worklist", worklist.build, True),
    ("Case", "/case", case.build, False),
    ("Patient", "/patient", patient.build, False),
    ("Work-up", "/workup", workup.build, True),
    ("Batch", "/batch", batch.build, True),
    ("Quality", "/quality", quality.build, True),
    ("Atlas", "/atlas", atlas.build, True),
    ("System", "/system", system.build, True),
)
THEME = gr.themes.Default(
    primary_hue="blue",
    neutral_hue="slate",
    font=["system-ui", "sans-serif"],
    font_mono=["monospace"],
).set(  # Gradio's own shades have too little contrast
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_hover="*primary_700",
    button_cancel_background_fill="#b3261e",
    body_text_color_subdued="*neutral_600",
    input_placeholder_color="*neutral_500",
    input_placeholder_color_dark="*neutral_400",
)


def create_app(station: Station) -> ASGIApp:
    with gr.Blocks(title="Second Reader", analytics_enabled=False, fill_width=True) as blocks:
        Navbar(main_page_name="New visit")
        new_case.build(station, blocks)
    for name, path, build, listed in PAGES:
        with blocks.route(name, path, show_in_navbar=listed):
            Navbar(main_page_name="New visit")
            build(station, blocks)

    # The same after a restart, unless the pages have changed. Then an open one must be loaded again.
    handlers = [(each.name, len(each.inputs), len(each.outputs)) for each in blocks.fns.values()]
    blocks.app_id = int(fingerprint(__version__, handlers, len(blocks.blocks))[:12], 16)

    app = FastAPI(openapi_url=None)
    for routes in (
        login.routes,
        manual.routes,
        monitoring.routes,
        audit_log.routes,
        transfers.upload_routes,
        transfers.download_routes,
    ):
        app.include_router(routes(station))
    app.include_router(erasures.routes(station, blocks))

    @app.exception_handler(SetupError)
    def refuse(_: Request, error: SetupError) -> Response:
        return PlainTextResponse(str(error), 507 if isinstance(error, StoreError) else 400)

    @app.get("/own/build")
    def build_number() -> int:
        return int(blocks.app_id)

    @app.get("/own/app.css")
    def style() -> Response:
        return FileResponse(STYLE)

    @app.get("/favicon.ico")
    def no_icon() -> Response:
        return Response(status_code=204)

    script = "".join(path.read_text() for path in sorted((HERE / "static").glob("*.js")))
    root = station.settings.server.path
    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        root_path=root,
        run_history=False,
        footer_links=[],
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
        show_error=False,
        max_file_size=1,
        theme=THEME,
        head=f'<link rel="stylesheet" href="{root}/own/app.css?v={fingerprint(STYLE.read_text())}">'
        f'<script>window.ROOT = "{root}";{script}</script>',
    )
    return SubPath(Guard(app, station), root)
