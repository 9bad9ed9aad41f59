"""Searching the audit log by the words that the System page shows."""

import pytest

from appliance.clinic import audit
from appliance.clinic.accounts import users
from appliance.clinic.audit_search import search
from appliance.clinic.records import cases, removal
from appliance.domain import Context, Refused
from tests.support import DEMO, run


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("", ["visit #12", "visit #1", "account Jones, role auditor"]),
        ("account jones, role AUDITOR", ["account Jones, role auditor"]),
        ("signed smi", ["visit #12", "visit #1"]),
        ("#1", ["visit #1"]),
        ("10.0.0.1", ["visit #1"]),
        ("smith added", []),
    ],
)
def test_search_finds_what_is_shown(store, words, found):
    with store.write() as db:
        audit.record(db, "lead", "user added", name="Jones", role="auditor")
        for number in (1, 12):
            with audit.from_client(f"10.0.0.{number}"):
                audit.record(
                    db, "smith", "signed", number, visit=number, review=7, seal="a" * 64, models={}
                )
    assert [entry.concerns for entry in search(store, words, 9)] == found


def test_search_knows_a_visit_from_a_version_a_backup_and_a_full_name(store):
    users.add(store, "test", "om", "Özge Müller", "clinician")
    with store.write() as db:
        audit.record(db, "om", "signed", 1)
        audit.record(db, "lead", "commissioning approved", version=1)
        for damaged in (0, 1):
            audit.record(db, "lead", "backed up", damaged=damaged)
    for words, found in {
        "#1": ["signed"],
        "version 1": ["commissioning approved"],
        "backup": ["backed up", "backed up"],
        "damage": ["backed up"],
        "özge MÜLLER": ["signed"],
    }.items():
        assert [entry.action for entry in search(store, words, 9)] == found, words


@pytest.mark.parametrize("steps", [[[1, 2]], [[2], [1]], [[1], [2]]])
def test_an_erased_image_is_never_called_a_visit(store, steps):
    order = cases.Order("a", "workstation", DEMO, "tools")
    with store.write() as db:
        for name in ("a.png", "b.png"):
            cases.add(db, order, name, name.encode(), Context(group="P"))
        db.execute("UPDATE cases SET visit = 1")
        db.execute("DELETE FROM visits WHERE id = 2")
        audit.record(db, "a", "saw image", 2)
    for images in steps:
        removal.erase(store, "a", images)
    assert {entry.concerns.split(",")[0] for entry in search(store, "erased", 9)} == {"visit #1"}
    assert [entry.concerns for entry in search(store, "saw", 9)] == ["visit #1, image 2"]


def test_a_role_may_be_typed_with_a_capital(store):
    users.add(store, "test", "lead", "Test Lead", "administrator")
    users.add(store, "test", "second", "Test Second", "clinician")
    assert "has the role auditor" in run("users", "role", "second", "Auditor").stdout


def test_a_change_of_role_is_logged_and_leaves_an_administrator(store):
    users.add(store, "test", "lead", "Test Lead", "administrator")
    with pytest.raises(Refused, match="last administrator"):
        users.set_role(store, "lead", "lead", "clinician")
    users.add(store, "test", "second", "Test Second", "clinician")
    users.set_role(store, "lead", "second", "administrator")
    users.set_role(store, "second", "lead", "auditor")
    assert [user.role for user in users.list_users(store)] == ["auditor", "administrator"]
    assert len(search(store, "role changed", 9)) == 2


def test_a_new_users_name_is_trimmed_and_their_full_name_is_asked_for(store):
    with pytest.raises(Refused, match="Give the full name"):
        users.add(store, "test", "jones", " ", "clinician")
    password = users.add(store, "test", " jones ", "Test Jones", "clinician")
    assert users.session_user(store, users.log_in(store, "jones ", password), 60).name == "jones"
