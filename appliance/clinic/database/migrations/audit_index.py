"""Version 9: an index by which the latest entry of an action is found in a long audit log."""

from pathlib import Path
from sqlite3 import Connection


def index_actions(db: Connection, home: Path) -> None:
    db.execute("CREATE INDEX audit_by_action ON audit (action)")
