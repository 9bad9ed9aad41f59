"""The manual, rendered from the Markdown in `docs/`. An air-gapped hospital has no other copy."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from markdown_it import MarkdownIt
from markdown_it.token import Token

import appliance
from appliance.ui.station import Station

FOLDER = Path(appliance.__file__).with_name("docs")
# Where the Help link on each page of the workstation leads.
HELP = {
    "/": "workstation.md#add-a-visit",
    "/case": "workstation.md#read-the-opinion",
    "/worklist": "workstation.md#find-what-waits-for-you",
    "/patient": "patients.md",
    "/workup": "workup.md",
    "/batch": "workstation.md#judge-many-files",
    "/quality": "commissioning.md",
    "/atlas": "commissioning.md#the-atlas",
    "/system": "sign-in.md",
}
MOST_FOUND = 20
EXCERPT = 240  # characters


@dataclass(frozen=True)
class Section:
    """A heading and the plain text under it."""

    address: str
    page_title: str
    heading: str
    text: str


@dataclass(frozen=True)
class Page:
    tokens: list[Token]
    html: str
    sections: list[Section]

    @property
    def title(self) -> str:
        return self.sections[0].heading


@cache
def pages() -> dict[str, Page]:
    """Every page of the manual, by its file's name."""
    return {path.name: _read(path) for path in sorted(FOLDER.glob("*.md"))}


def _read(path: Path) -> Page:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(path.read_text(encoding="utf-8"))
    starts = [place for place, token in enumerate(tokens) if token.type == "heading_open"]
    title = _plain(tokens[starts[0] + 1])
    sections = []
    for start, end in pairwise([*starts, len(tokens)]):
        heading = _plain(tokens[start + 1])
        # The anchors are those of GitHub, so that a link works in both places.
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        tokens[start].attrSet("id", anchor)
        text = " ".join(filter(None, map(_plain, tokens[start + 2 : end])))
        sections.append(Section(f"{path.name}#{anchor}", title, heading, text))
    return Page(tokens, markdown.renderer.render(tokens, markdown.options, {}), sections)


def _plain(token: Token) -> str:
    if token.children:
        return "".join(map(_plain, token.children))
    return " " if token.type == "softbreak" else token.content


def contents() -> dict[str, list[str]]:
    """The pages for each reader: the first link of each entry in the index's lists."""
    found: dict[str, list[str]] = {}
    index = (FOLDER / "index.md").read_text(encoding="utf-8")
    for part in index.split("\n## ")[1:]:
        found[part.partition("\n")[0]] = re.findall(r"^- \[.*?\]\(([\w-]+\.md)\)", part, re.M)
    return found


def search(query: str) -> list[tuple[Section, str]]:
    """Find the sections that have every word, best first, each with an excerpt."""
    words = query.casefold().split()
    phrase = " ".join(words)
    ranked = []
    for page in pages().values():
        for section in page.sections:
            text = section.text.casefold()
            headings = f"{section.page_title} {section.heading}".casefold()
            if words and all(word in text or word in headings for word in words):
                score = sum(10 * (word in headings) + min(text.count(word), 5) for word in words)
                score += 30 * (phrase in text)
                first = text.find(phrase if phrase in text else words[0])
                start = text.rfind(" ", 0, max(first - EXCERPT // 3, 0)) + 1
                ranked.append((score, section, section.text[start : start + EXCERPT]))
    ranked.sort(key=lambda entry: -entry[0])
    return [(section, excerpt) for _, section, excerpt in ranked[:MOST_FOUND]]


def routes(station: Station) -> APIRouter:
    router = APIRouter(prefix="/manual")

    def shown(name: str = "", query: str = "") -> Response:
        page = pages().get(name)
        html = station.render(
            "manual",
            pages=pages(),
            contents=contents(),
            page=page,
            query=query,
            found=search(query),
        )
        return HTMLResponse(html, 404 if name and not page else 200)

    @router.get("")
    @router.get("/")
    def help_for(about: str = "") -> Response:
        return RedirectResponse(f"/manual/{HELP.get(about, 'index.md')}", 303)

    @router.get("/search")
    def results(words: str = "") -> Response:
        return shown(query=words[:200])

    @router.get("/pictures/{name}")
    def picture(name: str) -> Response:
        paths = {path.name: path for path in (FOLDER / "pictures").iterdir()}
        return FileResponse(paths[name]) if name in paths else shown(name)

    @router.get("/{name}")
    def page(name: str) -> Response:
        return shown(name)

    return router
