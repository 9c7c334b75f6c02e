"""An ensemble's test outcome, made from its members' predictions."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any

from ssl_ser.errors import require
from ssl_ser.evaluation.outcome import Outcome, Scored
from ssl_ser.evaluation.scores import grouped
from ssl_ser.models.prediction import Prediction

_WORST = {"label_share": min, "target_shots": max, "unscored_clips": max, "test_speakers_known": all, "calibrated": all}


def shared_ratings(outcomes: Sequence[Outcome]) -> list[str]:
    """Further classes, such as sex, are left out: a run keeps no probabilities for them."""
    targets = [outcome.test[0].prediction.targets for outcome in outcomes]
    return [column for column in targets[0] if all(isinstance(own.get(column), float) for own in targets)]


def average(outcomes: Sequence[Outcome], protocol: dict[str, Any]) -> Outcome:
    """The members share a test split. Validation is averaged too, if they share that."""
    ratings = shared_ratings(outcomes)
    test, validation = (
        _average_rows([getattr(own, part) for own in outcomes], protocol["labels"], ratings)
        for part in ("test", "validation")
    )
    return Outcome(test, protocol, validation)


def merged_protocol(protocols: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What the members agree on; and any member's caveat is the ensemble's."""
    merged = {}
    for name in dict.fromkeys(name for own in protocols for name in own):
        values = [own[name] for own in protocols if name in own]
        if name in _WORST:
            merged[name] = _WORST[name](values)  # type: ignore[operator]
        elif all(isinstance(own, bool) for own in values):
            merged[name] = any(values)
        elif all(isinstance(own, list) and all(isinstance(item, str) for item in own) for own in values):
            merged[name] = list(dict.fromkeys(item for own in values for item in own))
        elif values == [values[0]] * len(protocols):
            merged[name] = values[0]
    if "default_statistics" not in merged:
        merged.pop("statistics", None)
    return merged


def _average_rows(members: Sequence[list[Scored]], classes: list[str], ratings: list[str]) -> list[Scored]:
    """Each seed of a cross-validation makes an ensemble of its own, with the other members' seeds in order."""
    seeds = [list(map(_by_clip, grouped(rows, lambda row: row.seed).values())) for rows in members]
    most = max(seeds, key=len)
    if not all(seeds) or any(own[0].keys() != most[0].keys() for own in seeds):
        return []
    require(
        all(len(own) in (1, len(most)) for own in seeds),
        "The members have different numbers of seeds. Give crossval runs with as many --seeds, or with one.",
    )
    return [
        row._replace(prediction=_mean([own[turn % len(own)][key].prediction for own in seeds], classes, ratings))
        for turn, rows in enumerate(most)
        for key, row in rows.items()
    ]


def _by_clip(rows: Sequence[Scored]) -> dict[Hashable, Scored]:
    """A clip may come several times, as when it validates several folds."""
    times, keyed = Counter[Hashable](), dict[Hashable, Scored]()
    for row in rows:
        times[key := (row.source, row.clip.content)] += 1
        keyed[key, times[key]] = row
    return keyed


def _mean(predictions: Sequence[Prediction], classes: list[str], ratings: list[str]) -> Prediction:
    probabilities = {name: fmean(own.probabilities[name] for own in predictions) for name in classes}
    targets = {column: fmean(float(own.targets[column]) for own in predictions) for column in ratings}
    return Prediction(max(classes, key=probabilities.__getitem__, default=None), probabilities, {**targets})
