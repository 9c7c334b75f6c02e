"""Intervals from resampling speakers, since one speaker's clips are not independent."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ssl_ser.evaluation.metrics import Measure
from ssl_ser.evaluation.outcome import Scored

RESAMPLES = 2000
_FEW_SPEAKERS = 10
_MOST_BLOCKS = 200


def draw_metrics(
    runs: Sequence[Sequence[Scored]], measure: Measure, resamples: int = RESAMPLES
) -> list[dict[str, np.ndarray]]:
    """For each run and metric, the estimate followed by its resamples; nothing for a run without references.

    All runs get the same draws, so their differences are paired. A clip's rows of several seeds are drawn together.
    A cross-corpus matrix gives the mean over its pairs.
    """
    cells: dict[tuple[int, str, str], list[Scored]] = defaultdict(list)
    for index, rows in enumerate(runs):
        for row in filter(measure.counts, rows):
            cells[index, row.source, row.source and row.clip.corpus].append(row)
    if not cells:
        return [{} for _ in runs]
    owners = {row.clip.content: row.clip for rows in reversed(cells.values()) for row in rows}
    place = {content: i for i, content in enumerate(sorted(owners))}
    tallies = [measure.tally(rows) for rows in cells.values()]
    values = np.zeros((len(place), len(cells), tallies[0].shape[1]))
    for cell, (rows, tally) in enumerate(zip(cells.values(), tallies, strict=True)):
        np.add.at(values[:, cell], [place[row.clip.content] for row in rows], tally)

    corpora: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for content, index in place.items():
        person = owners[content].person or ""
        corpora[person.rpartition("/")[0]][person].append(index)
    flat, random = values.reshape(len(values), -1), np.random.default_rng(0)
    totals = flat.sum(0, keepdims=True)
    if resamples:
        draws = (
            _resample([flat[own] for own in speakers.values()], resamples, random) for speakers in corpora.values()
        )
        totals = np.vstack([totals, sum(draws)])
    metrics = measure.metrics(totals.reshape(len(totals), len(cells), -1))
    of_run = [np.array([key[0] == index for key in cells]) for index in range(len(runs))]
    return [{name: own[:, mine].mean(1) for name, own in metrics.items() if mine.any()} for mine in of_run]


def interval(draws: np.ndarray) -> tuple[float, float]:
    """95%, by percentiles. It always holds the estimate, which resampling an absolute error can miss."""
    low, high = np.nanquantile(draws, [0.025, 0.975])
    return float(min(low, draws[0])), float(max(high, draws[0]))


def _resample(speakers: list[np.ndarray], resamples: int, random: np.random.Generator) -> np.ndarray:
    """A handful of speakers allows too few different draws, so then their clips are drawn too."""
    picks = random.multinomial(len(speakers), np.full(len(speakers), 1 / len(speakers)), resamples)
    if len(speakers) >= _FEW_SPEAKERS:
        return picks @ np.stack([clips.sum(0) for clips in speakers])
    total = np.zeros((resamples, speakers[0].shape[1]))
    for times, clips in zip(picks.T, speakers, strict=True):
        # Clips are in the order of their digests, so sums of neighbours are random blocks.
        blocks = np.stack([part.sum(0) for part in np.array_split(clips, min(len(clips), _MOST_BLOCKS))])
        total += random.multinomial(times * len(blocks), np.full(len(blocks), 1 / len(blocks))) @ blocks
    return total
