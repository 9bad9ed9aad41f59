"""Reads a public library's pictures with the encoders, once, here or on a Dask cluster."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

from appliance.batch.cluster import AHEAD, connect, shared_settings, worker_settings
from appliance.commissioning.collect import Progress, packed_features, portable_key
from appliance.commissioning.encoders import candidate_recipes
from appliance.config.tasks import load_task
from appliance.domain import SetupError
from appliance.imaging import read_picture
from appliance.library.installed import PICTURE, PublicLibrary
from appliance.runtime.hardware import on_all_cores
from appliance.runtime.services import Services
from appliance.vision.recipe import Recipe

Extract = Callable[[Recipe, str, bytes], bytes]  # a recipe, its key and a picture to features


def recipes_for(services: Services, library: PublicLibrary) -> dict[str, Recipe]:
    """The recipes of the library's usual task, by key. Raises SetupError if a model is missing."""
    task = load_task(library.home, library.source.task)
    recipes = candidate_recipes(services.settings, task)
    return {portable_key(services, recipe): recipe for recipe in recipes}


def read_features(
    services: Services,
    library: PublicLibrary,
    names: Collection[str],
    scheduler: str | None,
    progress: Progress,
) -> None:
    """Store the features of those of the named pictures that lack them."""
    contents = library.contents
    recipes = recipes_for(services, library)
    missing = [
        (name, key) for key in recipes for name in sorted(set(names) - set(contents.subjects(key)))
    ]
    with _extractor(services, scheduler) as (extract, lanes):

        def read(item: tuple[str, str]) -> bytes:
            name, key = item
            return extract(recipes[key], key, contents.get(name, PICTURE) or b"")

        progress("Reading images", 0, len(missing))
        found = zip(missing, on_all_cores(read, missing, lanes), strict=True)
        for number, ((name, key), features) in enumerate(found, 1):
            contents.put(name, key, features)
            progress("Reading images", number, len(missing))


@contextmanager
def _extractor(services: Services, scheduler: str | None) -> Iterator[tuple[Extract, int]]:
    """A way to read one picture, and how many pictures it can read at a time."""
    if not scheduler:
        lane, lanes = services.for_many_images()
        yield partial(_extract, lane), lanes
        return
    settings = shared_settings(services.settings)
    with connect(scheduler) as client:
        if not (threads := sum(client.nthreads().values())):
            raise SetupError("The cluster has no workers. Run the command again when it has.")

        def remotely(recipe: Recipe, key: str, picture: bytes) -> bytes:
            future = client.submit(_on_a_worker, settings, recipe, key, picture, pure=False)
            return bytes(future.result())

        yield remotely, AHEAD * threads


def _extract(services: Services, recipe: Recipe, key: str, picture: bytes) -> bytes:
    if portable_key(services, recipe) != key:
        raise SetupError("A worker's encoders differ from this machine's.")
    return packed_features(services, recipe, read_picture(picture))


def _on_a_worker(settings: str, recipe: Recipe, key: str, picture: bytes) -> bytes:
    return _extract(_worker_services(settings), recipe, key, picture)


@lru_cache(maxsize=1)
def _worker_services(settings: str) -> Services:
    return Services.open(worker_settings(settings)).changed(threads=1)
