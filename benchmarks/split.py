"""Splits a labels table by patient: a quarter to test.csv, the rest to commission.csv.

Usage: split LABELS.csv FOLDER
"""

import csv
import sys
from pathlib import Path

from appliance.domain import fingerprint


def main(table: Path, folder: Path) -> None:
    with table.open(newline="") as file:
        rows = [
            row | {"file": str(table.resolve().parent / row["file"])}
            for row in csv.DictReader(file)
        ]
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("commission", "test"):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(
                r for r in rows if (int(fingerprint(r["group"]), 16) % 4 == 0) == (name == "test")
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
