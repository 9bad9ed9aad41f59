"""Scoring folders."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from appliance.batch.run import Batch
from appliance.config.settings import load_settings
from appliance.domain import Assessment
from appliance.pipeline import Pipeline
from appliance.runtime.models import Models
from appliance.store import Store


def score(
    paths: str | Path | Iterable[str | Path],
    task: str,
    protocol: str | None = None,
    cases: str | Path | None = None,
) -> Iterator[Assessment]:
    """Judge the files under `paths`, as `appliance score` does.

    Raises SetupError at once if the work cannot start. A file that cannot be read gives a failed
    result. A folder's results come when all of it has been checked for a shifted source.
    """
    roots = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    settings = load_settings()
    models, store = Models(settings), Store(settings.home)
    batch = Batch(Pipeline(models, task, protocol), store, roots, Path(cases) if cases else None)

    def results() -> Iterator[Assessment]:
        with closing(models), closing(store):
            yield from batch.results()

    return results()
