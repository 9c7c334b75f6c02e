"""The scores of a table of predictions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ssl_ser.evaluation.bootstrap import RESAMPLES, draw_metrics, interval
from ssl_ser.evaluation.metrics import EmotionMeasure, Measure, target_measures
from ssl_ser.evaluation.outcome import Scored

Row = TypeVar("Row")
Key = TypeVar("Key", int, str)


def emotion_scores(rows: Sequence[Scored], classes: Sequence[str], with_intervals: bool = True) -> dict[str, Any]:
    """Of the clips that have a label; empty if none has."""
    scores = _scores(rows, EmotionMeasure(rows), with_intervals) if classes else {}
    if not scores:
        return {}
    pairs = Counter((row.clip.label, row.prediction.label) for row in rows)
    confusion = [[pairs[truth, guess] for guess in classes] for truth in classes]
    support = dict(zip(classes, map(sum, confusion), strict=True))
    return scores | {
        "recall": {name: pairs[name, name] / count for name, count in support.items() if count},
        "absent_classes": [name for name, count in support.items() if not count],
        "confusion": confusion,
    }


def target_scores(rows: Sequence[Scored], with_intervals: bool = True) -> dict[str, dict[str, Any]]:
    """The scores of each further head, on the clips that have a value."""
    scores = {column: _scores(rows, measure, with_intervals) for column, measure in target_measures(rows).items()}
    return {column: own for column, own in scores.items() if own}


def grouped(rows: Sequence[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(sorted(groups.items()))


def clip_count(rows: Sequence[Scored]) -> int:
    """Several seeds score a clip several times."""
    return len({str(row.clip) for row in rows})


def _scores(rows: Sequence[Scored], measure: Measure, with_intervals: bool) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for name, draws in draw_metrics([rows], measure, RESAMPLES if with_intervals else 0)[0].items():
        scores[name] = float(draws[0])
        if with_intervals:
            scores[f"{name}_interval"] = interval(draws)
    return scores and scores | {"count": clip_count([row for row in rows if measure.counts(row)])}


def scores_by_test_set(results: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The rows of a table of results: each corpus or pair of corpora, and then all of them."""
    matrix = results.get("matrix", {})
    pairs = [(f"{source} -> {target}", scores) for source, row in matrix.items() for target, scores in row.items()]
    rows = [(name, scores) for name, scores in pairs or results["corpora"].items() if scores]
    return [*rows, ("mean" if matrix else "all", results)] if len(rows) > 1 else rows
