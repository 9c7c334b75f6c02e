"""Cutting a source's items into pieces by their headers alone, and decoding a piece."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE, audio_info, join_blocks, read_blocks
from ssl_ser.data.clips import Clip, measure
from ssl_ser.data.spans import read_span
from ssl_ser.errors import InputError

SHORTEST = SAMPLE_RATE // 2
_REMEMBERED = 10_000
_TOO_SHORT, _EXCLUDED = "shorter than 0.5 s", "the same audio is in the validation or test data"


class Item(NamedTuple):
    """A file, a span of one, or a row of a shard."""

    path: str  # of a row, its name
    corpus: str
    origin: str
    speaker: str | None = None
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    raw: str | None = None
    encoded: bytes | None = None

    def utterance(self, start: float | None, end: float | None) -> Utterance:
        return Utterance(
            path=self.path,
            corpus=self.corpus,
            origin=self.origin,
            speaker=self.speaker,
            start=start,
            end=end,
            channel=self.channel,
            raw=self.raw,
        )

    def blocks(self, start: float | None, end: float | None) -> Iterator[np.ndarray]:
        if self.encoded is None:
            return read_span(self.utterance(start, end), start, end)
        return read_blocks(self.encoded, start, end)

    def __str__(self) -> str:
        return str(self.utterance(self.start, self.end))


class Piece(NamedTuple):
    item: Item
    start: float | None
    end: float | None
    samples: int
    item_samples: int


class Skip(NamedTuple):
    kind: Literal["corrupt", "filtered", "excluded"]
    name: str
    reason: str
    counts: bool = True  # an excluded item counts once, however many pieces it has
    lost_bytes: int = 0  # of a shard, where the damage is to more than one item

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class Decoded(NamedTuple):
    clip: Clip
    wave: np.ndarray


class Cutter:
    def __init__(self, crop: int, exclude: Collection[str], longest_excluded: int | None) -> None:
        self.crop, self.exclude, self._longest_excluded = crop, exclude, longest_excluded
        self._verdicts: dict[str, bool] = {}

    def cut(self, item: Item) -> list[Piece | Skip]:
        """As few pieces as the crop allows, of equal length, so that no short tail is lost."""
        try:
            rate, _, seconds, _ = audio_info(item.path if item.encoded is None else item.encoded, item.raw)
        except InputError as error:
            return [_corrupt(item, error)]
        if (item.start or 0) > seconds:
            return [Skip("corrupt", str(item), f"the recording lasts {seconds:.2f} s")]
        first, last = round((item.start or 0) * rate), round(min(seconds, _or(item.end, seconds)) * rate)
        longest, shortest = self.crop * rate // SAMPLE_RATE, SHORTEST * rate // SAMPLE_RATE
        count = max(1, -(-(last - first) // longest))
        step = (last - first) / count if last - first >= count * shortest else longest
        edges = [*(first + round(number * step) for number in range(count)), last]
        times = [item.start, *(edge / rate for edge in edges[1:-1]), item.end]
        sizes = [(right - left) * SAMPLE_RATE // rate for left, right in pairwise(edges)]
        total = sum(sizes)
        return [
            Piece(item, start, end, size, total)
            if right - left >= shortest
            else Skip("filtered", str(item), _TOO_SHORT)
            for (start, end), (left, right), size in zip(pairwise(times), pairwise(edges), sizes, strict=True)
        ]

    def decode(self, piece: Piece) -> Decoded | Skip:
        item, start, end = piece.item, piece.start, piece.end
        try:
            if self._is_part_of_excluded(piece):
                return Skip("excluded", str(item), _EXCLUDED, counts=start == item.start)
            wave = join_blocks(item.blocks(start, end))
        except InputError as error:
            return _corrupt(item, error)
        content = _content([wave])
        if content in self.exclude:
            return Skip("excluded", str(item.utterance(start, end)), _EXCLUDED)
        if len(wave) < max(MIN_SAMPLES, piece.samples // 2):
            return Skip("corrupt", str(item), "it holds less audio than its header says")
        if len(wave) > self.crop:  # a container may understate its length a little
            wave, end = wave[: self.crop], (start or 0) + self.crop / SAMPLE_RATE
            content = _content([wave])
        return Decoded(replace(Clip.unread(item.utterance(start, end)), content=content, samples=len(wave)), wave)

    def any_usable(self, entries: Iterable[Piece | Skip]) -> bool:
        return any(isinstance(entry, Piece) and isinstance(self.decode(entry), Decoded) for entry in entries)

    def _is_part_of_excluded(self, piece: Piece) -> bool:
        """The digest is of the whole item, so that has to be decoded: once, and only if it can be one of them."""
        too_long = piece.item_samples > _or(self._longest_excluded, np.inf) + SHORTEST
        if not self.exclude or too_long or piece.samples == piece.item_samples:
            return False
        item = piece.item
        if (verdict := self._verdicts.get(str(item))) is None:
            if len(self._verdicts) > _REMEMBERED:
                self._verdicts.clear()
            try:
                verdict = _content(item.blocks(item.start, item.end)) in self.exclude
            except InputError:  # the excluded clips all decode; this one's sound pieces are still of use
                verdict = False
            self._verdicts[str(item)] = verdict
        return verdict


def _content(blocks: Iterable[np.ndarray]) -> str:
    return measure(blocks)[0].hex()


def _corrupt(item: Item, error: InputError) -> Skip:
    prefix = item.path if item.encoded is None else f"audio of {len(item.encoded)} bytes"
    return Skip("corrupt", str(item), str(error).removeprefix(f"{prefix}: "))


def _or(value: float | None, default: float) -> float:
    return default if value is None else value
