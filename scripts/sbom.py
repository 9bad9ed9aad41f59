"""Run inside the image: prints its Python and system packages as a CycloneDX bill of materials."""

import json
import platform
import subprocess
from importlib.metadata import distributions
from urllib.parse import quote


def component(kind: str, name: str, version: str, licence: str | None = None) -> dict[str, object]:
    purl = f"pkg:{kind}/{name.lower().replace('_', '-')}@{quote(version)}"
    licences = (
        {"licenses": [{"license": {"name": licence.splitlines()[0][:100]}}]} if licence else {}
    )
    return {"type": "library", "name": name, "version": version, "purl": purl, **licences}


def main() -> None:
    query = ["dpkg-query", "--show", "--showformat=${Package} ${Version}\n"]
    system = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()
    origin = f"deb/{platform.freedesktop_os_release()['ID']}"
    components = [component(origin, name, version) for name, version in map(str.split, system)]
    for package in sorted(distributions(), key=lambda package: package.name.lower()):
        licences = package.metadata.get_all("License-Expression") or package.metadata.get_all(
            "License"
        )
        components.append(
            component(
                "pypi", package.name, package.version, licences[0].strip() if licences else None
            )
        )
    print(
        json.dumps(
            {
                "bomFormat": "CycloneDX",
                "specVersion": "1.5",
                "version": 1,
                "components": components,
            },
            indent=1,
        )
    )


if __name__ == "__main__":
    main()
