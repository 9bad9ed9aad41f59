"""The manual as the workstation serves it."""

import re

from appliance.domain import Reason
from appliance.ui import manual


def test_the_index_lists_every_page_once():
    listed = [name for names in manual.contents().values() for name in names]
    assert sorted([*listed, "index.md"]) == sorted(manual.pages())


def test_every_link_leads_to_a_page_a_heading_or_a_picture_of_the_manual():
    pages = manual.pages()
    known = {section.address for page in pages.values() for section in page.sections} | set(pages)
    known |= {f"pictures/{path.name}" for path in (manual.FOLDER / "pictures").iterdir()}
    links = [("Help", address) for address in manual.HELP.values()]
    for name, page in pages.items():
        assert 'src="http' not in page.html
        for address in re.findall(r'(?:href|src)="(?!https?:)([^"]+)"', page.html):
            links.append((name, name + address if address.startswith("#") else address))
    assert [link for link in links if link[1] not in known] == []


def test_search_needs_every_word_and_puts_headings_first():
    section, excerpt = manual.search("ADD user")[0]
    assert section.address == "sign-in.md#add-a-user" and "Add user" in excerpt
    assert manual.search("add zebra") == manual.search(" ") == []


def test_every_reason_has_words_of_its_own():
    words = {reason.words for reason in Reason}
    assert len(words) == len(Reason) and not any("_" in each for each in words)
