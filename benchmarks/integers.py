"""What `--precision int8` changes on a finished run's test clips, against the run's own predictions.

python benchmarks/integers.py RUN ...
"""

import csv
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from ssl_ser import Recognizer

for run in map(Path, sys.argv[1:]):
    with (run / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    found = Recognizer.load(run, precision="int8").predict([row["file"] for row in rows], detect_speech=False)
    labels, before, after = (
        [row["label"] for row in rows],
        [row["prediction"] for row in rows],
        [p.label for p in found],
    )
    changes = [
        max(abs(float(row[f"p_{name}"]) - share) for name, share in own.probabilities.items())
        for row, own in zip(rows, found, strict=True)
    ]
    print(
        f"{run}: {len(rows)} clips; UAR {100 * balanced_accuracy_score(labels, before):.1f}, and in int8 "
        f"{100 * balanced_accuracy_score(labels, after):.1f}; the same prediction for "
        f"{np.mean(np.array(before) == after):.1%}; a probability moves by {np.mean(changes):.3f} on average, "
        f"and {max(changes):.2f} at most",
        flush=True,
    )
