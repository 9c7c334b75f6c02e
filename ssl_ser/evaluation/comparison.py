"""Runs side by side, with paired intervals for their differences."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ssl_ser.errors import InputError, require
from ssl_ser.evaluation.bootstrap import draw_metrics, interval
from ssl_ser.evaluation.caveats import caveats
from ssl_ser.evaluation.metrics import EmotionMeasure, Measure, target_measures
from ssl_ser.evaluation.outcome import OUTCOME, Outcome
from ssl_ser.evaluation.scores import clip_count


class Comparison(NamedTuple):
    run: str
    metric: str
    value: float
    low: float
    high: float
    difference: float  # from the first run
    difference_low: float
    difference_high: float
    notes: str


def compare(folders: Sequence[Path], metrics: Sequence[str] = ()) -> list[Comparison]:
    """A row for each metric and run. Further heads' metrics are named like `arousal/ccc`."""
    for folder in folders:
        require(
            (folder / OUTCOME).is_file(),
            f"{folder} holds no test results. Give a finished run that has them, or `lightning test`'s output.",
        )
    outcomes = [Outcome.load(folder) for folder in folders]
    for folder, outcome in zip(folders[1:], outcomes[1:], strict=True):
        if outcome.test_fingerprint() != outcomes[0].test_fingerprint():
            raise InputError(
                f"{folders[0]} and {folder} cannot be compared: {_difference(outcomes[0], outcome)}. "
                "Run them with the same corpora, --data.labels, --data.folds, --data.fold and --data.split_seed."
            )
    runs = [outcome.test for outcome in outcomes]
    rows = [row for run in runs for row in run]
    measures: dict[str, Measure] = {"": EmotionMeasure(rows)} if all(row.prediction.label for row in rows) else {}
    measures |= {f"{name}/": own for name, own in target_measures(rows).items()}
    draws: dict[str, list[np.ndarray]] = {}
    for prefix, measure in measures.items():
        each = draw_metrics(runs, measure)
        draws |= {prefix + name: [own[name] for own in each] for name in each[0] if all(each)}
    require(draws, "These runs predict nothing in common. Compare runs with the same objectives.")
    wanted = list(metrics) or (["uar"] if "uar" in draws else [name for name in draws if name.endswith("/ccc")])
    wanted = list(draws) if wanted == ["all"] else wanted
    require(set(wanted) <= set(draws), f"--metrics must be `all`, or among: {', '.join(draws)}.")
    return [
        Comparison(
            str(folder),
            name,
            float(own[0]),
            *interval(own),
            float(own[0] - draws[name][0][0]),
            *interval(own - draws[name][0]),
            " ".join(caveats(outcome.protocol)),
        )
        for name in wanted
        for folder, outcome, own in zip(folders, outcomes, draws[name], strict=True)
    ]


def _difference(first: Outcome, second: Outcome) -> str:
    audio, other_audio = ({row.clip.content for row in outcome.test} for outcome in (first, second))
    if audio != other_audio:
        counts = f"{clip_count(first.test)} and {clip_count(second.test)} clips"
        return f"their test sets differ ({counts}, {len(audio & other_audio)} in common)"
    labels, other_labels = ({(row.clip.content, row.clip.label) for row in own.test} for own in (first, second))
    return f"their test sets have the same audio, but other {'folds' if labels == other_labels else 'labels'}"
