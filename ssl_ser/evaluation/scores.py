"""The scores of a table of predictions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ssl_ser.corpora.labels import fold
from ssl_ser.corpora.utterance import parse_number
from ssl_ser.data.clips import Clip
from ssl_ser.evaluation import metrics
from ssl_ser.models.prediction import Prediction


class Scored(NamedTuple):
    clip: Clip
    prediction: Prediction


def emotion_scores(rows: Sequence[Scored], classes: Sequence[str], with_interval: bool = True) -> dict[str, Any]:
    """Of the clips that have a label; empty if none has."""
    by_speaker = defaultdict(list)
    losses = []
    for clip, prediction in rows:
        if clip.label and prediction.label:
            by_speaker[clip.person or ""].append((clip.label, prediction.label))
            losses.append(-math.log(max(prediction.probabilities[clip.label], 1e-12)))
    if not losses:
        return {}
    pairs = (zip(*by_speaker[person], strict=True) for person in sorted(by_speaker))
    confusions = np.stack([metrics.confusion_matrix(references, guesses, classes) for references, guesses in pairs])
    confusion = confusions.sum(0)
    recalls = dict(zip(classes, metrics.recalls(confusion).tolist(), strict=True))
    return {
        "uar": float(metrics.uar(confusion)),
        **({"uar_interval": metrics.uar_interval(confusions)} if with_interval else {}),
        "accuracy": metrics.accuracy(confusion),
        "macro_f1": metrics.macro_f1(confusion),
        "log_loss": float(np.mean(losses)),
        "count": len(losses),
        "recall": {name: recall for name, recall in recalls.items() if not math.isnan(recall)},
        "absent_classes": [name for name, recall in recalls.items() if math.isnan(recall)],
        "confusion": confusion.tolist(),
    }


def target_scores(rows: Sequence[Scored]) -> dict[str, dict[str, float]]:
    """CCC of each numeric head and UAR of each auxiliary one, on the clips that have a value."""
    scores: dict[str, dict[str, float]] = {}
    for column, example in rows[0].prediction.targets.items():
        pairs = [(text, prediction.targets[column]) for clip, prediction in rows if (text := clip.column(column))]
        if isinstance(example, str) and pairs:
            references, guesses = [fold(text) for text, _ in pairs], [fold(str(guess)) for _, guess in pairs]
            confusion = metrics.confusion_matrix(references, guesses, sorted({*references, *guesses}))
            scores[column] = {"uar": float(metrics.uar(confusion)), "count": len(pairs)}
        elif numbers := [(value, float(guess)) for text, guess in pairs if (value := parse_number(text)) is not None]:
            scores[column] = {"ccc": metrics.ccc(*zip(*numbers, strict=True)), "count": len(numbers)}
    return scores


def all_scores(rows: Sequence[Scored], classes: Sequence[str]) -> dict[str, Any]:
    corpora = sorted({row.clip.corpus for row in rows})
    by_corpus = {name: emotion_scores([row for row in rows if row.clip.corpus == name], classes) for name in corpora}
    return {"count": len(rows)} | emotion_scores(rows, classes) | {"corpora": by_corpus, "targets": target_scores(rows)}
