"""How soon a person should look at a result. The worklist and the contact sheet sort by it."""

from appliance.domain import Assessment, Task

URGENT, SOON, DEFERRED, FAILED, ROUTINE = range(5)  # most pressing first


def rank(result: Assessment, task: Task | None) -> int:
    """A result's place in the worklist's order. A lower number is more pressing."""
    if result.status == "failed" or task is None:
        return FAILED
    # An unvalidated leaning says nothing, so it may not move a case ahead of others.
    feared = result.dissent or result.leaning
    urgency = task.label(feared).urgency if result.validated and feared else None
    fallback = DEFERRED if result.status == "deferred" and not result.is_cleared else ROUTINE
    return {"urgent": URGENT, "soon": SOON}.get(urgency or "", fallback)
