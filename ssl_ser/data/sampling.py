"""The order of training batches: a pure function of the seed, so that a position in it is one number."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, islice, repeat

import numpy as np

from ssl_ser.data.clips import Clip
from ssl_ser.data.packing import fill


class TrainingBatches:
    """An endless run of batches, cut into epochs of equal length, and dealt to the ranks in turn.

    Every batch gives the unlabelled clips their share of the budget, and the labelled ones the rest. Each of the two
    goes through its clips in shuffled passes; an epoch is about one pass over the labelled ones, or `at_least` batches.
    """

    def __init__(
        self,
        labelled: Sequence[Clip],
        unlabelled: Sequence[Clip],
        budget: float,
        unlabelled_share: float,
        seed: int,
        rank: int = 0,
        world_size: int = 1,
        at_least: int = 1,
    ) -> None:
        share = unlabelled_share if unlabelled else 0
        self._streams = [_Stream(labelled, 0, budget * (1 - share), (seed, 0))]
        if share:
            self._streams.append(_Stream(unlabelled, len(labelled), budget * share, (seed, 1)))
        self._rank, self._world_size = rank, world_size
        self._length = max(at_least, -(-self._streams[0].batches_a_pass() // world_size))
        self.consumed = 0  # counted by whoever trains on the batches: loaders read ahead
        self._rewind()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[list[int]]:
        """An epoch's worth of batches after the last consumed one, as indices into labelled + unlabelled."""
        if self._drawn > self.consumed:
            self._rewind()
        first = self.consumed
        while self._drawn < first + self._length:
            parts = next(self._batches)
            self._drawn += 1
            if self._drawn > first:
                yield [index for part in parts for index in part]

    def _rewind(self) -> None:
        everyone = zip(*(stream.batches() for stream in self._streams), strict=False)
        self._batches = islice(everyone, self._rank, None, self._world_size)
        self._drawn = 0


class _Stream:
    def __init__(self, clips: Sequence[Clip], offset: int, budget: float, seed: tuple[int, int]) -> None:
        self._sizes = [clip.used_samples for clip in clips]
        names = np.array([clip.corpus for clip in clips])
        self._corpora = [np.flatnonzero(names == name) for name in Counter(names)]
        self._offset, self._seed = offset, seed
        self._budget = min(budget, sum(self._sizes))  # a small corpus is not repeated to fill a batch

    def batches_a_pass(self) -> int:
        return sum(1 for _ in fill(self._pass(0), self._sizes.__getitem__, self._budget))

    def batches(self) -> Iterator[list[int]]:
        if not self._sizes:
            yield from repeat([])
        endless = (index for number in count() for index in self._pass(number))
        for batch in fill(endless, self._sizes.__getitem__, self._budget):
            yield [index + self._offset for index in batch]

    def _pass(self, number: int) -> list[int]:
        """Every clip once, with each corpus spread evenly, so that every batch has its share of each."""
        random = np.random.default_rng((*self._seed, number))
        places = np.empty(len(self._sizes))
        for members in self._corpora:
            places[members] = (random.permutation(len(members)) + random.random(len(members))) / len(members)
        return np.argsort(places).tolist()


def scoring_batches(clips: Sequence[Clip], budget: float, rank: int = 0, world_size: int = 1) -> list[list[int]]:
    """This rank's batches. One that would have none repeats the first, so results are gathered by index."""
    batches = list(fill(range(len(clips)), lambda index: clips[index].used_samples, budget))
    return batches[rank::world_size] or batches[:1]
