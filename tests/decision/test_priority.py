from appliance.config.tasks import load_task
from appliance.decision.priority import DEFERRED, ROUTINE, rank
from tests.support import suggested


def test_a_visit_that_is_called_routine_waits_behind_one_that_needs_a_person(home):
    task = load_task(home, "skin-cancer")
    unsure = suggested("nevus").replace(
        status="deferred", label=None, reasons=["ambiguous"], explanations=[""]
    )
    assert rank(unsure, task) == DEFERRED
    assert rank(unsure.replace(triage="routine"), task) == ROUTINE
    assert rank(unsure.replace(triage="routine", cannot_rule_out=["scc"]), task) == DEFERRED
