"""Logging in and out, and choosing a password. Plain forms, outside Gradio."""

import base64
import logging
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from appliance.clinic.accounts import users
from appliance.clinic.accounts.openid import ATTEMPT_SECONDS, CALLBACK, Attempt, Provider
from appliance.clinic.database import StoreError
from appliance.domain import Refused, SetupError
from appliance.ui.links import leading_to, own_page
from appliance.ui.station import COOKIE, Station

Field = Annotated[str, Form()]
Target = Annotated[str, Query(alias="next")]
BEGIN = "/login/hospital"
log = logging.getLogger("appliance")


def routes(station: Station) -> APIRouter:
    router = APIRouter()
    store = station.store
    sign_in = station.settings.sign_in

    @router.get("/login")
    def login_form(target: Target = "/") -> Response:
        return _form(station, "login", target)

    @router.post("/login")
    def log_in(username: Field = "", password: Field = "", target: Target = "/") -> Response:
        try:
            token = users.log_in(store, username.strip(), password, sign_in)
        except SetupError as error:
            return _form(station, "login", target, str(error), emergency=True)
        return _enter(station, RedirectResponse(own_page(target), 303), token)

    def password_page(user: users.User, target: str, problem: str = "") -> Response:
        name = "password" if user.local else "directory"
        return _form(station, name, target, problem, first=user.must_change)

    @router.get("/password")
    def password_form(request: Request, target: Target = "/") -> Response:
        return password_page(request.state.user, target)

    @router.post("/password")
    def change_password(
        request: Request, old: Field = "", new: Field = "", again: Field = "", target: Target = "/"
    ) -> Response:
        user = request.state.user
        if new != again:
            return password_page(user, target, "The two passwords differ.")
        try:
            token = users.change_password(store, user.name, None if user.must_change else old, new)
        except SetupError as error:
            return password_page(user, target, str(error))
        return _enter(station, RedirectResponse(own_page(target), 303), token)

    @router.post("/logout")
    def log_out(request: Request) -> Response:
        with suppress(StoreError):
            users.log_out(store, request.state.user.name, request.cookies[COOKIE])
        response = RedirectResponse("/login", 303, headers={"Clear-Site-Data": '"storage"'})
        response.delete_cookie(COOKIE, path=_cookie_path(station))
        return response

    @router.get("/own/me")
    def me(request: Request) -> dict[str, object]:
        user = request.state.user
        if user.role == "clinician":
            alarms = station.alarms.for_clinicians()
        else:
            alarms = [text for _, text in station.alarms.current()]
        name = f"{user.full_name} (read-only)" if user.read_only else user.full_name
        return {"name": name, "role": user.role, "local": bool(user.local), "alarms": alarms}

    @router.post("/own/me")
    def active(request: Request) -> dict[str, object]:
        """Sent on a click or a key. A page's own polling does not keep a session alive."""
        with suppress(StoreError):
            users.keep_alive(store, request.cookies[COOKIE])
        return me(request)

    if sign_in:
        router.include_router(_provider_routes(station, Provider(sign_in)))
    return router


def _provider_routes(station: Station, provider: Provider) -> APIRouter:
    router = APIRouter()
    workstation = provider.settings.workstation
    callback = station.settings.server.path + CALLBACK

    def cookie_for(state: str) -> str:
        """One for each attempt, since several tabs may be signing in."""
        return f"{COOKIE}_{state[:8].encode().hex()}"

    def failed(target: str, error: SetupError) -> Response:
        if not isinstance(error, Refused):
            log.warning("%s", error)
        return _form(station, "login", target, str(error))

    @router.get(BEGIN)
    def begin(request: Request, target: Target = "/", moved: bool = False) -> Response:
        # The provider answers to one name of ours, and the cookie must be set under that name.
        if not moved and request.headers.get("host") != urlsplit(workstation).netloc:
            there = request.url.include_query_params(moved=True).query
            return RedirectResponse(f"{workstation}{BEGIN}?{there}", 303)
        try:
            address, attempt = provider.begin(own_page(target))
        except SetupError as error:
            return failed(target, error)
        response = RedirectResponse(address, 303)
        response.set_cookie(
            cookie_for(attempt.state),
            base64.urlsafe_b64encode(attempt.model_dump_json().encode()).decode(),
            max_age=ATTEMPT_SECONDS,
            path=callback,
            httponly=True,
            samesite="lax",  # it must come back with the provider's redirect
            secure=station.settings.server.uses_tls,
        )
        return response

    @router.get(CALLBACK)
    def finish(request: Request, state: str = "") -> Response:
        try:
            kept = base64.urlsafe_b64decode(request.cookies.get(cookie_for(state), ""))
            attempt = Attempt.model_validate_json(kept)
        except ValueError:
            return failed("/", Refused("That sign-in is over, or took too long. Try again."))
        try:
            token = users.admit(station.store, provider.finish(attempt, request.query_params))
            response = _enter(station, onward(station, attempt.target), token)
        except SetupError as error:
            response = failed(attempt.target, error)
        response.delete_cookie(cookie_for(state), path=callback)
        return response

    return router


def onward(station: Station, target: str) -> Response:
    """A page that opens `target`. After a redirect from another site, a strict cookie is not sent."""
    return HTMLResponse(
        station.render("onward", target=own_page(target), root=station.settings.server.path)
    )


def _form(station: Station, name: str, target: str, problem: str = "", **more: bool) -> Response:
    page = station.render(
        "login",
        form=name,
        action=leading_to(f"/{name}", target),
        hospital=station.settings.sign_in and leading_to(BEGIN, target),
        problem=problem,
        **{"first": False, "emergency": False} | more,
    )
    return HTMLResponse(page, 400 if problem else 200)


def _enter(station: Station, response: Response, token: str) -> Response:
    secure = station.settings.server.uses_tls
    response.set_cookie(
        COOKIE, token, httponly=True, samesite="strict", secure=secure, path=_cookie_path(station)
    )
    return response


def _cookie_path(station: Station) -> str:
    """The session's cookie is not sent to whatever else the proxy serves."""
    return station.settings.server.path or "/"
