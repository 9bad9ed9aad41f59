"""Downloads from a data set's publisher or its mirror. Only `library pull` comes here."""

import hashlib
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from appliance import __version__
from appliance.domain import SetupError
from appliance.library.catalogue import PublishedFile
from appliance.runtime.install import hub

MIRROR = re.compile(r"https?://[a-zA-Z0-9._-]+(:\d{1,5})?(/[\w./~%-]*)?")
LONGEST_PAUSE = 120  # seconds, whatever the server asks for
Answer = TypeVar("Answer", bound=BaseModel)
T = TypeVar("T")


class FileRefused(SetupError):
    """The server will not give this file. Trying again would change nothing."""


class _Damaged(Exception):
    """What arrived is not the file. The message says how it differs."""


class Downloader:
    """Makes every request of one pull. With a mirror, it contacts no other host."""

    def __init__(self, mirror: str | None) -> None:
        if mirror and not MIRROR.fullmatch(mirror):
            raise SetupError("Give the mirror as https://HOST or https://HOST:PORT/FOLDER.")
        hub.name_the_socks_version()
        self.mirror = httpx2.URL(mirror) if mirror else None
        self._client = httpx2.Client(
            # Mendeley Data refuses a library's default agent.
            headers={"User-Agent": f"second-reader/{__version__}", "Accept-Encoding": "identity"},
            follow_redirects=True,
            timeout=hub.PATIENCE,
            event_hooks={"request": [self._route]},
        )

    def close(self) -> None:
        self._client.close()

    def answer(self, url: str, shape: type[Answer]) -> Answer:
        """Get a JSON document."""

        def attempt() -> Answer:
            try:
                return shape.model_validate_json(self._client.get(url).raise_for_status().content)
            except ValidationError:
                raise _Damaged("the answer is not in the publisher's format") from None

        return self._patiently("the list of files", attempt)

    def size_of(self, file: PublishedFile) -> int | None:
        """Ask for a file's size, without reading it."""

        def attempt() -> int | None:
            with self._client.stream("GET", file.url) as response:
                return int(response.raise_for_status().headers.get("content-length", 0)) or None

        return self._patiently(file.name, attempt)

    def fetch(
        self, file: PublishedFile, folder: Path, arrived: Callable[[int], None] = lambda _: None
    ) -> Path:
        """Download and check a file, going on from any part of it that the folder holds.

        `arrived` is told how many of its bytes are there.
        """
        path = folder / Path(file.name).name
        part = path.with_name(f"{path.name}.part")

        def attempt() -> None:
            part.touch()
            if part.stat().st_size != file.size:
                self._continue(file, part, arrived)
            if fault := _fault(file, part):
                part.unlink()
                raise _Damaged(fault)
            part.replace(path)

        if not path.exists():
            self._patiently(file.name, attempt, lambda: part.stat().st_size if part.exists() else 0)
        return path

    def _continue(self, file: PublishedFile, part: Path, arrived: Callable[[int], None]) -> None:
        start = part.stat().st_size
        headers = {"Range": f"bytes={start}-"} if start else {}
        with self._client.stream("GET", file.url, headers=headers) as response:
            if response.status_code == httpx2.codes.RANGE_NOT_SATISFIABLE:
                part.unlink()
            continued = response.raise_for_status().status_code == httpx2.codes.PARTIAL_CONTENT
            with part.open("ab" if continued else "wb") as target:
                for chunk in response.iter_bytes():
                    target.write(chunk)
                    arrived(target.tell())
                    if file.size and target.tell() > file.size:
                        return
        if file.size and part.stat().st_size < file.size:
            raise _Damaged("it was cut short")

    def _patiently(
        self, what: str, attempt: Callable[[], T], reached: Callable[[], int] = lambda: 0
    ) -> T:
        """Try three times, and again for as long as each try has `reached` further than any."""
        pauses = list(hub.PAUSES)
        furthest = reached()
        while True:
            asked = 0
            try:
                return attempt()
            except httpx2.HTTPStatusError as error:
                status = error.response.status_code
                if status in hub.REFUSALS:
                    host = error.request.url.host
                    raise FileRefused(f"{host} refused {what} (HTTP {status}).") from None
                cause = f"HTTP {status}"
                wait = error.response.headers.get("retry-after", "")
                asked = min(int(wait), LONGEST_PAUSE) if wait.isdecimal() else 0
            except (httpx2.HTTPError, httpx2.InvalidURL, _Damaged) as error:
                cause = str(error) or type(error).__name__
            if reached() > furthest:
                furthest = reached()
                pauses = [0, *hub.PAUSES]
            if not pauses:
                raise SetupError(
                    f"The download of {what} failed ({cause}). "
                    "Run it again: it goes on where it stopped."
                )
            time.sleep(max(pauses.pop(0), asked))

    def _route(self, request: httpx2.Request) -> None:
        """Send each request to the mirror, also one that a listing or a redirect names."""
        url = request.url
        if not self.mirror:
            if url.scheme != "https":
                raise FileRefused(f"The publisher named an address on {url.host} without HTTPS.")
        elif url.host != self.mirror.host:
            path = self.mirror.raw_path.rstrip(b"/") + url.raw_path
            request.url = self.mirror.copy_with(raw_path=path)
            request.headers["Host"] = self.mirror.netloc.decode()


def _fault(file: PublishedFile, path: Path) -> str | None:
    if file.size and path.stat().st_size != file.size:
        return "it is not of the listed size"
    for method, expected in (("md5", file.md5), ("sha256", file.sha256)):
        if expected:
            with path.open("rb") as content:
                if hashlib.file_digest(content, method).hexdigest() != expected.lower():
                    return "it does not match its checksum"
    return None
