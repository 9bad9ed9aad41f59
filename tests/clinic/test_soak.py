"""Kills lose nothing and double nothing. benchmarks/soak.py does the same for a thousand."""

from contextlib import closing
from dataclasses import replace
from itertools import count
from unittest.mock import patch

import pytest

from appliance.clinic import audit
from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store
from appliance.clinic.jobs import commission_job, job_queue
from appliance.commissioning import archive, versions
from benchmarks.soak import Site
from tests.kills import run_or_kill
from tests.support import DEMO, scripted


@pytest.fixture(scope="module")
def soaked(real_services, tmp_path_factory):
    with scripted(real_services):
        yield Site(real_services, tmp_path_factory.mktemp("soak"), seed=0, again=2)


def test_a_day_of_kills(soaked):
    soaked.day()
    assert soaked.kills.total() >= 10 and soaked.signed & soaked.of_the_pacs


def test_a_draft_that_was_made_before_a_kill_is_not_made_again(soaked):
    before = versions.next_number(soaked.home, DEMO)
    with soaked.store() as store:
        commission_job.request(store, "a", DEMO, keep_library=True, confirmed=False)
        with patch.object(job_queue, "finish", side_effect=SystemExit), pytest.raises(SystemExit):
            soaked.worker(store).step()
        job_queue.requeue(store)
        soaked.worker(store).step()
        assert f"Version {before} is a draft" in job_queue.latest(store, "commission").progress
    assert versions.next_number(soaked.home, DEMO) == before + 1


def test_a_rollback_is_whole_and_audited_or_undone_wherever_it_is_killed(site):
    first = archive.read(versions.version_location(site, DEMO, 1), whole=True)
    with closing(Store(site)) as store:
        record = first.calibration.model_copy(update={"version": 2})
        versions.save_version(AuditLog(store), replace(first, calibration=record), enforce=True)
    current, done = 2, 0
    for step in count(1):
        ended = run_or_kill(
            lambda to=3 - current: versions.rollback(AuditLog(Store(site)), "a", DEMO, to), step
        )
        with closing(Store(site)) as store:
            versions.finish_changes(AuditLog(store))
            now = versions.in_force(site, DEMO).version
            current, done = now, done + (now != current)
            assert audit.verify(store).entries == done
        reports = (versions.report_location(site, DEMO, number) for number in (None, current))
        assert len({path.read_bytes() for path in reports}) == 1
        if ended:
            break
    assert 1 < done < step
