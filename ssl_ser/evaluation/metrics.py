"""Metrics of a whole test set. Confusion matrices are [..., reference, prediction]."""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 2000
_FEW_SPEAKERS = 10


def confusion_matrix(references: Sequence[str], predictions: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    index = {name: i for i, name in enumerate(classes)}
    cells = [index[truth] * len(classes) + index[guess] for truth, guess in zip(references, predictions, strict=True)]
    return np.bincount(np.array(cells, int), minlength=len(classes) ** 2).reshape(len(classes), -1)


def recalls(confusion: np.ndarray) -> np.ndarray:
    """NaN for a class without references."""
    support = confusion.sum(-1)
    return np.where(support > 0, np.diagonal(confusion, 0, -2, -1) / support.clip(min=1), np.nan)


def uar(confusion: np.ndarray) -> np.ndarray:
    """Unweighted average recall, over the classes that have references."""
    return np.nanmean(recalls(confusion), -1)


def accuracy(confusion: np.ndarray) -> float:
    return float(np.trace(confusion) / confusion.sum())


def macro_f1(confusion: np.ndarray) -> float:
    """The mean F1 of the classes that have references."""
    present = confusion.sum(1) > 0
    return float(np.mean(2 * np.diag(confusion)[present] / (confusion.sum(0) + confusion.sum(1))[present]))


def ccc(references: Sequence[float], predictions: Sequence[float]) -> float:
    """Lin's concordance correlation coefficient."""
    x, y = np.asarray(references, float), np.asarray(predictions, float)
    spread = x.var() + y.var() + (x.mean() - y.mean()) ** 2
    return float(2 * np.mean((x - x.mean()) * (y - y.mean())) / spread) if spread else 1.0


def uar_interval(confusions: np.ndarray) -> list[float]:
    """A 95% bootstrap interval from each speaker's confusion matrix.

    Speakers are drawn with replacement. A handful of them allows too few draws, so then their clips are drawn too.
    """
    random = np.random.default_rng(0)
    speakers, cells = len(confusions), confusions.reshape(len(confusions), -1)
    draws = random.multinomial(speakers, np.full(speakers, 1 / speakers), _RESAMPLES)
    if speakers < _FEW_SPEAKERS:
        totals = sum(random.multinomial(draws[:, i] * own.sum(), own / own.sum()) for i, own in enumerate(cells))
    else:
        totals = draws @ cells.astype(float)
    return np.quantile(uar(np.reshape(totals, (_RESAMPLES, *confusions.shape[1:]))), [0.025, 0.975]).tolist()
