"""The weights folder: one subfolder a model, with a receipt of its files' hashes."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from appliance.config.manifest import ProfileName, manifest
from appliance.config.settings import Settings
from appliance.domain import Frozen, SetupError, fingerprint

RECEIPT = "receipt.json"


class Receipt(Frozen):
    format: Literal[1] = 1
    recipe: str
    source: str
    revision: str
    licence: str
    check: str  # how the files were compared with their source
    files: dict[str, str]  # name -> SHA-256

    @property
    def hash(self) -> str:
        return fingerprint(self.files)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Weights:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def installed(self, name: str) -> Receipt | None:
        """The model's receipt, if it was built from today's description of it."""
        try:
            receipt = Receipt.model_validate_json(
                (self.settings.models / name / RECEIPT).read_bytes()
            )
        except (FileNotFoundError, ValidationError):
            return None
        return receipt if receipt.recipe == self.settings.spec(name).recipe else None

    def receipt(self, name: str) -> Receipt:
        receipt = self.installed(name)
        if receipt is None:
            raise SetupError(
                f"The model '{name}' is not in {self.settings.models}. Run `appliance models pull`."
            )
        return receipt

    def damaged(self, name: str) -> list[str]:
        """The files that are missing or no longer match the receipt."""
        receipt = self.receipt(name)
        return [file for file in receipt.files if not self._intact(name, file, receipt)]

    def verified(self, name: str, file: str, receipt: Receipt) -> Path:
        """The only way to a model file: its hash is checked first."""
        if not self._intact(name, file, receipt):
            raise SetupError(
                f"{name}/{file} is missing or does not match its recorded hash. "
                "Run `appliance models pull` to restore it."
            )
        return self.settings.models / name / file

    def _intact(self, name: str, file: str, receipt: Receipt) -> bool:
        path = self.settings.models / name / file
        return path.is_file() and sha256(path) == receipt.files.get(file)

    def profile(self) -> ProfileName:
        """The configured profile, or else the best one that is installed."""
        profiles = manifest().profiles
        present = (name for name in profiles if self.installed(profiles[name].language_model))
        return self.settings.profile or next(present, "starter")

    def language_model(self, profile: ProfileName | None = None) -> str:
        chosen = manifest().profiles[profile or self.profile()]
        return self.settings.language_model or chosen.language_model

    def inventory(self) -> list[tuple[str, ...]]:
        """For each known model: name, kind, source, licence, hash and whether it is in use."""
        rows, needed = [], self.needed()
        for name, spec in (manifest().models | self.settings.model).items():
            receipt = self.installed(name)
            state = receipt.hash[:12] if receipt else "not installed"
            rows.append(
                (name, spec.kind, spec.source, spec.licence, state, "yes" if name in needed else "")
            )
        return list(rows)

    def needed(self, profile: ProfileName | None = None) -> list[str]:
        settings = self.settings
        names = [self.language_model(profile), *settings.encoders, *settings.classifiers]
        names += [role.model for role in settings.roles.values() if role.model]
        return list(dict.fromkeys([*names, settings.embedder]))
