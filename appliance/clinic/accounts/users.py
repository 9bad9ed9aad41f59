"""Users, passwords and sessions."""

import hashlib
import itertools
import re
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from appliance.clinic import audit
from appliance.clinic.accounts.directory import DirectoryUser, note_sign_in
from appliance.clinic.database.connection import Db, Store, StoreError
from appliance.config.sign_in import SignIn
from appliance.domain import Refused, SetupError

UserRole = Literal["clinician", "administrator", "auditor"]
FIRST_USER = "admin"
LAST_ADMINISTRATOR = (
    "This is the last administrator who can log in with a password. "
    "First make another local account an administrator."
)
PASSWORD_LENGTH = range(12, 257)
FREE_GUESSES, FIRST_WAIT, LONGEST_WAIT = 5, 30, 900  # the wait, in seconds, doubles
SESSION_SECONDS = 12 * 3600
CLOCK_STEP = 60  # seconds by which the clock may be corrected without ending sessions
# A session that was last used in the future was opened before the clock was set back.
_EXPIRED = f"""(active < :now - :idle OR active > :now + {CLOCK_STEP}
    OR started < :now - {SESSION_SECONDS})"""

_hasher = PasswordHasher()
_hashing = threading.Semaphore(2)  # each hash takes 64 MB


@dataclass(frozen=True)
class User:
    name: str
    full_name: str
    role: UserRole
    must_change: bool
    disabled: bool
    read_first: bool
    local: bool = True  # has a password here, and is not from the hospital's directory

    @property
    def blind(self) -> bool:
        """Whether opinions wait for their own reading."""
        return bool(self.read_first)

    @property
    def read_only(self) -> bool:
        return self.role == "auditor"

    def standing(self, sign_in: SignIn | None) -> str:
        """Describe the account's state for the list of users."""
        if self.disabled:
            return "disabled"
        if not self.local:
            return "hospital account"
        if sign_in and not sign_in.allows_password(self.name):
            return "cannot log in: not an emergency account"
        notes = {"emergency account": sign_in, "has a one-time password": self.must_change}
        return ", ".join(note for note, true in notes.items() if true)


_USER = (
    "SELECT name, full_name, role, must_change, disabled, read_first, subject IS NULL FROM users"
)


def list_users(store: Store) -> list[User]:
    with store.read() as db:
        return [User(*row) for row in db.execute(f"{_USER} ORDER BY name")]


def add(store: Store, actor: str, name: str, full_name: str, role: str) -> str:
    """Create a local user, and return their one-time password."""
    name, full_name = name.strip(), full_name.strip()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}", name):
        raise Refused("A user name is up to 64 letters, digits and . _ @ -")
    if not 0 < len(full_name) <= 200:
        raise Refused("Give the full name, which reports will show, in up to 200 characters.")
    if role not in get_args(UserRole):
        raise Refused("Choose a role: clinician, administrator or auditor.")
    password, hashed = _one_time_password()
    with store.write() as db:
        if db.execute("SELECT 1 FROM users WHERE name = ?", (name,)).fetchone():
            raise Refused(f"The user '{name}' exists.")
        db.execute(
            "INSERT INTO users (name, full_name, role, password, must_change) VALUES (?,?,?,?,1)",
            (name, full_name, role, hashed),
        )
        audit.record(db, actor, "user added", name=name, role=role)
    return password


def first_password(store: Store) -> str | None:
    """Make a one-time password for the first administrator, at each start until they choose their
    own.
    """
    users = [user for user in list_users(store) if user.local]
    if not any(user.role == "administrator" for user in users):
        return add(store, audit.SYSTEM, FIRST_USER, "Administrator", "administrator")
    if [(user.name, user.must_change) for user in users] == [(FIRST_USER, True)]:
        return reset(store, audit.SYSTEM, FIRST_USER)
    return None


def reset(store: Store, actor: str, name: str) -> str | None:
    """Enable an account, and return a new one-time password for a local one.

    A directory user is only enabled again: a password would get round their second factor.
    """
    password, hashed = _one_time_password()
    with store.write() as db:
        if _from_directory(db, name):
            _update(db, name, "disabled = ?", 0)
            audit.record(db, actor, "user enabled", name=name)
            return None
        _update(db, name, "password = ?, must_change = 1, disabled = 0", hashed)
        db.execute("DELETE FROM guesses WHERE name = ?", (_digest(name.lower()),))
        audit.record(db, actor, "password reset", name=name)
    return password


def disable(store: Store, actor: str, name: str) -> None:
    """Disable an account and end its sessions."""
    with store.write() as db:
        _update(db, name, "disabled = ?", 1)
        if not (_has_local_administrator(db) or _from_directory(db, name)):
            raise Refused(LAST_ADMINISTRATOR)
        audit.record(db, actor, "user disabled", name=name)


def set_role(store: Store, actor: str, name: str, role: str) -> None:
    """Give a local account another role, and end its sessions."""
    if role not in get_args(UserRole):
        raise Refused("Choose the new role: clinician, administrator or auditor.")
    with store.write() as db:
        if _from_directory(db, name):
            raise Refused("A hospital account gets its role from its groups in the directory.")
        _update(db, name, "role = ?", role)
        if not _has_local_administrator(db):
            raise Refused(LAST_ADMINISTRATOR)
        audit.record(db, actor, "role changed", name=name, role=role)


def _has_local_administrator(db: Db) -> bool:
    query = f"{_USER} WHERE role = 'administrator' AND NOT disabled AND subject IS NULL"
    return bool(db.execute(query).fetchone())


def set_read_first(store: Store, name: str, wanted: bool) -> None:
    with store.write() as db:
        db.execute("UPDATE users SET read_first = ? WHERE name = ?", (wanted, name))


def change_password(store: Store, name: str, old: str | None, new: str) -> str:
    """Set a password, end the user's sessions and return a new one.

    `old` is None after a one-time password.
    """
    with store.read() as db:
        if _from_directory(db, name):
            raise Refused("A hospital account has no password here.")
    if len(new) not in PASSWORD_LENGTH or len(set(new)) < 4:
        raise Refused("Choose a password of 12 to 256 characters that is not one repeated pattern.")
    if old is not None:
        _check(store, name, old)
    if _matches(store, name, new):
        raise Refused("Choose a password that differs from the present one.")
    with _hashing:
        hashed = _hasher.hash(new)
    with store.write() as db:
        _update(db, name, "password = ?, must_change = 0", hashed)
        audit.record(db, name, "password changed")
        return _open_session(db, name)


def log_in(store: Store, name: str, password: str, sign_in: SignIn | None = None) -> str:
    """Check a password, and return a session token.

    Beside the hospital's sign-in, only emergency accounts pass.
    """
    name = name.strip()
    _check(store, name, password, sign_in)
    with store.write() as db:
        name = db.execute("SELECT name FROM users WHERE name = ?", (name,)).fetchone()[0]
        audit.record(db, name, "emergency login" if sign_in else "logged in")
        return _open_session(db, name)


def admit(store: Store, person: DirectoryUser) -> str:
    """Log in a directory user, and return a session token.

    The directory sets their name and role each time.
    """
    with store.write() as db:
        row = db.execute(f"{_USER} WHERE subject = ?", (person.subject,)).fetchone()
        known = User(*row) if row else None
        name = known.name if known else _free_name(db, person.name)
        disabled = known and known.disabled
        why_not = "Your account is disabled here." if disabled else person.why_refused
        note_sign_in(db, person)
        if not why_not:
            db.execute(
                """INSERT INTO users (name, full_name, role, password, must_change, subject)
                VALUES (?1, ?2, ?3, '', 0, ?4)
                ON CONFLICT (name) DO UPDATE SET full_name = ?2, role = ?3""",
                (name, person.full_name[:200], person.role, person.subject),
            )
            if not known or known.role != person.role:
                action = "role changed" if known else "user added"
                audit.record(
                    db, audit.SYSTEM, action, name=name, role=person.role, subject=person.subject
                )
            audit.record(db, name, "logged in", subject=person.subject)
            return _open_session(db, name)
        db.execute("DELETE FROM sessions WHERE user = ?", (name,))
        audit.record(db, name, "login refused", subject=person.subject)
    raise Refused(why_not)


def check_emergency_accounts(store: Store, sign_in: SignIn) -> None:
    """Raise SetupError if nobody could log in while the hospital's sign-in is down."""
    local = [user for user in list_users(store) if user.local]
    usable = any(sign_in.allows_password(user.name) and not user.disabled for user in local)
    if local and sign_in.emergency_accounts and not usable:
        raise SetupError(
            "Nobody could log in while the hospital's sign-in is down. Add or enable an account "
            "that `sign_in.emergency_accounts` names."
        )


def end_barred_sessions(store: Store, sign_in: SignIn | None) -> None:
    """End the sessions of accounts that could not log in under the present settings."""
    barred = [
        (user.name,)
        for user in list_users(store)
        if (sign_in and not sign_in.allows_password(user.name) if user.local else not sign_in)
    ]
    if barred:
        with store.write() as db:
            db.executemany("DELETE FROM sessions WHERE user = ?", barred)


def log_out(store: Store, name: str, token: str) -> None:
    with store.write() as db:
        db.execute("DELETE FROM sessions WHERE token = ?", (_digest(token),))
        audit.record(db, name, "logged out")


def session_user(store: Store, token: str, idle_seconds: float) -> User | None:
    """The user of a session token, or None if the session has ended."""
    query = f"{_USER} JOIN sessions ON user = name WHERE token = :token AND NOT disabled"
    values = {"token": _digest(token), "now": time.time(), "idle": idle_seconds}
    with store.read() as db:
        row = db.execute(f"{query} AND NOT {_EXPIRED}", values).fetchone()
    if row is None:
        with suppress(StoreError):  # a full disk must still show the login page
            end_expired_sessions(store, idle_seconds)
    return User(*row) if row else None


def end_expired_sessions(store: Store, idle_seconds: float) -> None:
    """Delete the sessions that have expired, so that no change of the clock can revive them."""
    values = {"now": time.time(), "idle": idle_seconds}
    with store.read() as db:
        found = db.execute(f"SELECT 1 FROM sessions WHERE {_EXPIRED}", values).fetchone()
    if found:
        with store.write() as db:
            db.execute(f"DELETE FROM sessions WHERE {_EXPIRED}", values)


def keep_alive(store: Store, token: str) -> None:
    with store.write() as db:
        db.execute("UPDATE sessions SET active = ? WHERE token = ?", (time.time(), _digest(token)))


def _from_directory(db: Db, name: str) -> bool:
    return bool(db.execute(f"{_USER} WHERE name = ? AND subject NOT NULL", (name,)).fetchone())


def _free_name(db: Db, wanted: str) -> str:
    """A name that is taken gets a number, so that nobody inherits another's account or record."""
    stem = re.sub(r"[^\w.@-]+", "_", wanted)[:64]
    names = (f"{stem}#{number}" if number > 1 else stem for number in itertools.count(1))
    taken = "SELECT 1 FROM users WHERE name = ?1 UNION SELECT 1 WHERE lower(?1) = ?2"
    return next(name for name in names if not db.execute(taken, (name, FIRST_USER)).fetchone())


def _check(store: Store, name: str, password: str, sign_in: SignIn | None = None) -> None:
    """Verify a password, with a growing wait after wrong guesses. Raises Refused.

    A guess is counted before it is tried, so that parallel guesses gain nothing.
    """
    key = _digest(name.lower())  # what was typed may be somebody's password
    if (wait := _count_guess(store, key)) > 0:
        raise Refused(f"Too many attempts. Try again in {wait + 1:.0f} seconds.")
    right = _matches(store, name, password) and (not sign_in or sign_in.allows_password(name))
    with store.write() as db:
        if right:
            db.execute("DELETE FROM guesses WHERE name = ?", (key,))
        else:
            known = db.execute("SELECT name FROM users WHERE name = ?", (name,)).fetchone()
            audit.record(db, known[0] if known else "(unknown)", "login refused")
    if not right:
        other = ", or this is not an emergency account" if sign_in else ""
        raise Refused(f"The name or the password is wrong{other}.")


def _count_guess(store: Store, key: str) -> float:
    """Count a guess and return 0, or return the seconds that are left before one is allowed."""
    moment = time.time()
    with store.write() as db:
        db.execute("DELETE FROM guesses WHERE latest < ?", (moment - 86400,))
        # After the clock was set back, the wait starts again and is no longer for it.
        db.execute("UPDATE guesses SET latest = ?1 WHERE latest > ?1", (moment,))
        row = db.execute("SELECT count, latest FROM guesses WHERE name = ?", (key,)).fetchone()
        count, latest = row or (0, 0)
        wait = min(FIRST_WAIT * 2 ** min(count - FREE_GUESSES, 9), LONGEST_WAIT)
        if count >= FREE_GUESSES and moment < latest + wait:
            return float(latest + wait - moment)
        db.execute("REPLACE INTO guesses VALUES (?, ?, ?)", (key, count + 1, moment))
    return 0


def _matches(store: Store, name: str, password: str) -> bool:
    with store.read() as db:
        query = "SELECT password FROM users WHERE name = ? AND NOT disabled AND subject IS NULL"
        row = db.execute(query, (name,)).fetchone()
    try:
        with _hashing:  # an unknown name takes as long as a known one
            return _hasher.verify(row[0] if row else _decoy(), password)
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    return _one_time_password()[1]


def _one_time_password() -> tuple[str, str]:
    password = "-".join(secrets.token_hex(2) for _ in range(5))
    return password, _hasher.hash(password)


def _update(db: Db, name: str, assignment: str, value: object) -> None:
    if not db.execute(f"UPDATE users SET {assignment} WHERE name = ?", (value, name)).rowcount:
        raise Refused("There is no such user.")
    db.execute("DELETE FROM sessions WHERE user = ? COLLATE NOCASE", (name,))


def _open_session(db: Db, name: str) -> str:
    token = secrets.token_urlsafe(32)
    moment = time.time()
    db.execute("INSERT INTO sessions VALUES (?, ?, ?, ?)", (_digest(token), name, moment, moment))
    return token


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
