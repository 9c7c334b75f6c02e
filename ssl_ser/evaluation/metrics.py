"""Each metric is a function of sums over clips, so it is exact over any batches, and cheap to bootstrap."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ssl_ser.corpora.labels import fold
from ssl_ser.evaluation.outcome import Scored

BINS = 10


class Measure(ABC):
    @abstractmethod
    def counts(self, row: Scored) -> bool:
        """Whether the row has a reference."""

    @abstractmethod
    def tally(self, rows: Sequence[Scored]) -> np.ndarray:
        """-> [rows, sums]"""

    @abstractmethod
    def metrics(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """[..., sums] -> each metric as [...]"""


class ClassMeasure(Measure):
    """UAR, accuracy and macro F1. The means are over the classes that have references."""

    def __init__(self, column: str, rows: Sequence[Scored]) -> None:
        self.column = column
        names = sorted({name for row in rows if self.counts(row) for name in self._pair(row)})
        self._index = {name: i for i, name in enumerate(names)}

    def counts(self, row: Scored) -> bool:
        return row.clip.column(self.column) is not None

    def _pair(self, row: Scored) -> tuple[str, str]:
        if self.column == "label":
            return str(row.clip.label), str(row.prediction.label)
        return fold(str(row.clip.column(self.column))), fold(str(row.prediction.targets[self.column]))

    def tally(self, rows: Sequence[Scored]) -> np.ndarray:
        truth, guess = np.eye(len(self._index))[np.array([[self._index[n] for n in self._pair(r)] for r in rows]).T]
        return np.hstack([truth, guess, truth * guess])

    def metrics(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        support, predicted, hits = np.split(totals[..., : 3 * len(self._index)], 3, -1)
        present = (support > 0).sum(-1)
        return {
            "uar": _ratio(_ratio(hits, support, 0).sum(-1), present),
            "accuracy": _ratio(hits.sum(-1), support.sum(-1)),
            "macro_f1": _ratio(_ratio(2 * hits, support + predicted, 0).sum(-1), present),
        }


class EmotionMeasure(ClassMeasure):
    """Adds the log loss, and the calibration error of the top class over `BINS` equal bins."""

    def __init__(self, rows: Sequence[Scored]) -> None:
        super().__init__("label", rows)

    def tally(self, rows: Sequence[Scored]) -> np.ndarray:
        confidence, correct, bins = confidence_bins(rows)
        given = np.array([row.prediction.probabilities.get(str(row.clip.label), 0) for row in rows])
        gaps = np.eye(BINS)[bins] * (correct - confidence)[:, None]
        return np.column_stack([super().tally(rows), gaps, -np.log(given.clip(min=1e-12)), np.ones(len(rows))])

    def metrics(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        gaps, loss, count = totals[..., -BINS - 2 : -2], totals[..., -2], totals[..., -1]
        own = {"calibration_error": _ratio(np.abs(gaps).sum(-1), count), "log_loss": _ratio(loss, count)}
        return super().metrics(totals) | own


class ValueMeasure(Measure):
    """Lin's concordance correlation coefficient."""

    def __init__(self, column: str) -> None:
        self.column = column

    def counts(self, row: Scored) -> bool:
        return row.clip.number(self.column) is not None

    def tally(self, rows: Sequence[Scored]) -> np.ndarray:
        x, y = np.array([(row.clip.number(self.column), row.prediction.targets[self.column]) for row in rows], float).T
        return np.column_stack([np.ones(len(x)), x, y, x * y, (x - y) ** 2])

    def metrics(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        _, x, y, product, squared_error = np.moveaxis(_ratio(totals, totals[..., :1]), -1, 0)
        covariance = product - x * y
        return {"ccc": _ratio(2 * covariance, 2 * covariance + squared_error, 1)}


def target_measures(rows: Sequence[Scored]) -> dict[str, Measure]:
    """A measure for each further head that all rows have."""
    return {
        column: ClassMeasure(column, rows) if isinstance(example, str) else ValueMeasure(column)
        for column, example in rows[0].prediction.targets.items()
        if all(column in row.prediction.targets for row in rows)
    }


def confidence_bins(rows: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's top probability, whether its prediction is right, and its bin."""
    confidence = np.array([max(row.prediction.probabilities.values()) for row in rows])
    correct = np.array([row.clip.label == row.prediction.label for row in rows], float)
    return confidence, correct, (confidence * BINS).astype(int).clip(max=BINS - 1)


def equal_error_rate(scores: np.ndarray, same: np.ndarray) -> float:
    """Where as many same-speaker pairs are rejected as other pairs are accepted."""
    order = np.argsort(scores)
    thresholds = np.diff(scores[order], append=np.inf) > 0  # a threshold cannot part equal scores
    rejected = np.append(0, np.cumsum(same[order])[thresholds] / same.sum())
    accepted = np.append(1, 1 - np.cumsum(~same[order])[thresholds] / (~same).sum())
    return float(np.interp(0, rejected - accepted, rejected))


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.where(bottom == 0, otherwise, top / np.where(bottom == 0, 1, bottom))
