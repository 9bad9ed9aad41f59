"""Agreement of the skin-type estimate with the recorded type. Usage: skin_tone LABELS.csv"""

import sys
from collections import Counter
from pathlib import Path

from sklearn.metrics import cohen_kappa_score

from appliance.config.settings import load_settings
from appliance.config.tasks import load_task
from appliance.tables.labels import read_labels
from appliance.tools.fairness import skin_type, typology_angle


def main(table: Path) -> None:
    rows = read_labels(table, load_task(load_settings().home, "skin-photo"))
    angles = [
        (row.context.fitzpatrick or 0, typology_angle(row.load().image))
        for row in rows
        if row.context.fitzpatrick
    ]
    pairs = [(recorded, skin_type(angle)) for recorded, angle in angles if angle is not None]
    recorded, estimated = zip(*pairs, strict=True)
    print(f"{len(angles)} with a recorded type; cannot tell: {len(angles) - len(pairs)}")
    for slack in (0, 1):
        print(f"within {slack}: {sum(abs(a - b) <= slack for a, b in pairs) / len(pairs):.1%}")
    print(f"always giving the commonest type: {max(Counter(recorded).values()) / len(pairs):.1%}")
    print(f"weighted kappa: {cohen_kappa_score(recorded, estimated, weights='linear'):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
