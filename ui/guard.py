"""Stands before every route: who is asking, from which page, and for what."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from appliance.clinic import audit
from appliance.clinic.intake import uploads
from appliance.config.server import is_loopback
from appliance.ui.links import PAGES, leading_to
from appliance.ui.login import onward
from appliance.ui.station import COOKIE, READ_ONLY, Station

PUBLIC = re.compile(r"/(login(/hospital|/callback)?|health|metrics|own/app\.css|favicon\.ico)")
FILES = re.compile(r"/(assets|static|svelte)/[\w./@~+-]+|/theme\.css|/manifest\.json")
# Scripts and styles whose address changes with their content, so that no page need ask again.
HASHED = re.compile(r"/assets/.+|/(theme|own/app)\.css\?v=\w+")
# Gradio's upload, file, proxy, queue and history routes are not among these, and so do not exist.
CALLS = re.compile(r"/(config|gradio_api/(info|run/predict)|own/.+|password|logout)/?")
# All that an auditor may ask for, which is no patient's record. `Station.on` checks each handler.
AUDITORS = re.compile(
    r"/(system|manual.*|config|gradio_api/.+|own/(me|build|erased|audit\.jsonl)|password|logout)/?"
)
MAX_FORM_BYTES = 100_000
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; "
        "object-src 'none'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, station: Station) -> None:
        self.app = app
        self.station = station

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                address = f"{scope['path']}?{scope['query_string'].decode('latin-1')}"
                if HASHED.fullmatch(address) and message["status"] == 200:
                    headers["Cache-Control"] = "private, max-age=31536000, immutable"
                elif not FILES.fullmatch(scope["path"]):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        request = Request(scope)
        with audit.from_client(_client(request, self.station.settings.server.behind_proxy)):
            refusal = await run_in_threadpool(self._refusal, request)
            return await (refusal or self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        server = self.station.settings.server
        host = request.headers.get("host", "")
        if not (server.uses_tls or is_loopback(_name(host))):
            return PlainTextResponse("Unknown host.", 400)  # a page that rebinds its own name
        writes = request.method not in ("GET", "HEAD")
        if writes and (refusal := _refuse_post(request, host)):
            return refusal
        if PUBLIC.fullmatch(path) and (not writes or path == "/login"):
            return None
        user = self.station.user(request.cookies.get(COOKIE))
        page = PAGES.fullmatch(path) or path == "/password"
        target = f"{path}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        if user is None and not page:
            return PlainTextResponse("Log in.", 401)
        if user is None:
            if request.headers.get("sec-fetch-site") == "cross-site":  # so it has no cookie
                return onward(self.station, target)
            return RedirectResponse(leading_to("/login", target), 303)
        if user.must_change and path not in ("/password", "/logout"):
            return (
                RedirectResponse(leading_to("/password", target), 303)
                if page
                else PlainTextResponse("Choose a password.", 403)
            )
        if (
            not (page or FILES.fullmatch(path) or CALLS.fullmatch(path))
            or "deep_link" in request.query_params
        ):
            return PlainTextResponse("Not found.", 404)
        if user.read_only and not (AUDITORS.fullmatch(path) or FILES.fullmatch(path)):
            return RedirectResponse("/system", 303) if page else PlainTextResponse(READ_ONLY, 403)
        request.state.user = user
        return None


def _refuse_post(request: Request, host: str) -> Response | None:
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != host:
        return PlainTextResponse("Another website's page may not do this.", 403)
    length = request.headers.get("content-length", "0")
    limit = uploads.MAX_BYTES if request.scope["path"].startswith("/own/tray/") else MAX_FORM_BYTES
    if "transfer-encoding" in request.headers or not length.isdecimal() or int(length) > limit:
        return PlainTextResponse(f"Too large: the limit is {limit / 10**6:g} MB.", 413)
    return None


def _client(request: Request, behind_proxy: bool) -> str:
    """A proxy adds the address that it saw to the end. What stands before that, anyone can write."""
    forwarded = ",".join(request.headers.getlist("x-forwarded-for")) if behind_proxy else ""
    seen = forwarded.rpartition(",")[2].strip() or (request.client.host if request.client else "")
    for text in (seen, _name(seen)):  # some proxies add the port
        with suppress(ValueError):
            return str(ipaddress.ip_address(text.partition("%")[0]))
    return "unknown"


def _name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
