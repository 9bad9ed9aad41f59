"""The doubt about identity that one file raises when it is filed under two patients.

It is never stored, so it ends with the move, merge, rejection or erasure that settles it.
"""

from appliance.clinic.database.connection import Db

# A rejected visit claims its file for nobody, and nor does one that is in doubt for another reason.
CLAIMS = """SELECT content, visit, coalesce(merged_into, patients.id) AS person
    FROM cases INDEXED BY cases_repeated
    CROSS JOIN visits ON visits.id = visit CROSS JOIN patients ON patients.id = patient
    WHERE repeated AND digest IS NOT NULL AND doubt IS NULL
    AND (signature IS NULL OR signed_label IS NOT NULL)"""
VISITS = f"""WITH claims AS ({CLAIMS}) SELECT visit FROM claims WHERE content IN (
    SELECT content FROM claims GROUP BY content HAVING min(person) != max(person))"""


def mark_if_repeated(db: Db, image: int, content: str) -> None:
    """Mark a new image and the earlier ones that have its very bytes, if there are any."""
    db.execute(
        """UPDATE cases SET repeated = 1 WHERE content = ?1 AND NOT repeated
        AND EXISTS (SELECT 1 FROM cases WHERE content = ?1 AND id != ?2)""",
        (content, image),
    )


def other_visits(db: Db, visit: int, person: int | None) -> tuple[int, ...]:
    """The first few visits of other patients that claim one of this visit's files."""
    query = f"""SELECT DISTINCT visit FROM ({CLAIMS}) WHERE person != ?
        AND content IN (SELECT content FROM cases WHERE visit = ?) LIMIT 5"""
    return tuple(sorted(number for (number,) in db.execute(query, (person, visit))))
