"""Downloads from the model hub. Only `models pull` comes here."""

import fnmatch
import logging
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.file_download import http_get
from huggingface_hub.utils._headers import build_hf_headers

from appliance.config.manifest import ModelSpec
from appliance.domain import SetupError
from appliance.runtime.weights import sha256

# Only safetensors: a pickled checkpoint can run code when it is loaded.
CHECKPOINT = ("*.json", "*.jinja", "*.model", "*.safetensors", "*.txt")


class HubRefused(SetupError):
    """The hub cannot be reached, or will not give this model."""


def download(spec: ModelSpec, files: Sequence[str], root: Path) -> tuple[Path, str]:
    """Fetch the named files, or with none the checkpoint. Returns their folder and the commit."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        listing = hub.model_info(spec.source, revision=spec.revision, timeout=60)
        commit = listing.sha or spec.revision
        names = files or [
            name
            for name in (sibling.rfilename for sibling in listing.siblings or ())
            if "/" not in name and any(fnmatch.fnmatch(name, pattern) for pattern in CHECKPOINT)
        ]
        for name in names:
            _fetch(hub.hf_hub_url(spec.source, name, revision=commit), root / commit / name)
    except SetupError:
        raise
    except Exception as error:  # the client's network errors share no base class
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or repr(error)
        raise HubRefused(f"The hub did not give {spec.source} ({cause}).") from None
    return root / commit, commit


def _fetch(url: str, path: Path) -> None:
    """The client's own downloader starts a file afresh in each run; this one continues it."""
    if path.exists():
        return
    remote = hub.get_hf_file_metadata(url, timeout=600)
    part = path.with_name(path.name + ".part")
    part.parent.mkdir(parents=True, exist_ok=True)
    with part.open("ab") as file:
        http_get(
            url,
            file,
            resume_size=file.tell(),
            headers=build_hf_headers(),
            expected_size=remote.size,
            displayed_filename=path.name,
        )
    # For a large file the hub's tag is its SHA-256.
    if remote.etag and len(remote.etag) == 64 and sha256(part) != remote.etag:
        part.unlink()
        raise SetupError(f"{path.name} was damaged on the way. Run the pull again.")
    part.replace(path)
