"""What one fixed window tells of a source: how much audio it has, and which part to hold out. No seed has a say."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Literal, TypeVar

import numpy as np
import soundfile

from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.streams.pieces import Cutter, Decoded, Item, Piece, Skip
from ssl_ser.data.streams.sources import THREADS, Source, Windows, read_window
from ssl_ser.errors import InputError, require, some
from ssl_ser.storage import atomically, cache_folder

log = logging.getLogger(__name__)

CORRUPT_SHARE = 0.1  # more is refused
_HELD_SHARE = 0.05  # of the window, which is all of a small source
_FURTHER_SHARE = 0.01  # of the recordings beyond it
_LARGEST_GROUP = 0.2
_ENOUGH_FAILURES = 500
_TRIED_PIECES = 256
Level = Literal["speaker", "recording", "piece"]
Own = TypeVar("Own")


@dataclass(frozen=True)
class HoldOut:
    level: Level
    keys: frozenset[str] = frozenset()
    further_share: float = 0

    def key(self, item: Item, start: float | None = None) -> str:
        if self.level == "piece":
            return f"{item.path} {start}"
        return item.speaker if self.level == "speaker" and item.speaker else item.path

    def covers(self, item: Item, start: float | None = None) -> bool:
        key = self.key(item, start)
        return key in self.keys or zlib.crc32(key.encode(errors="replace")) < self.further_share * 2**32


class Survey:
    def __init__(self, source: Source, cutter: Cutter) -> None:
        self.source, self._cutter, self._unfiltered = source, cutter, Cutter(cutter.crop, (), None)
        self._windows = Windows(range(len(source)), source.window, [0])
        self._first, blocks, entries = self._first_usable_window()
        pieces = [entry for entry in entries if isinstance(entry, Piece)]
        items = list({id(piece.item): piece.item for piece in pieces}.values())
        _refuse_damage(source, items, [entry for entry in entries if isinstance(entry, Skip) and entry.lost_bytes])
        part = source.part_of_whole(blocks, items)
        self.hold_out = self._choose_hold_out(pieces, whole=part == 1)
        self.lengths = [piece.samples for piece in pieces if not self.hold_out.covers(piece.item, piece.start)]
        self.samples, self.entries = sum(self.lengths) / part, len(entries) / part  # estimates, for all ranks together
        self._kept: list[Piece] | None = pieces

    def release(self) -> None:
        """Let go of the window, which for shards holds their audio."""
        self._kept = None

    def usable_share(self) -> float:
        """About how much of the planned audio is left once it is decoded, and the excluded items are known."""
        if not self._cutter.exclude:
            return 1
        pieces = list(islice(self._candidates(held_out=False), _TRIED_PIECES))
        with ThreadPoolExecutor(THREADS) as pool:
            usable = sum(own.clip.samples for own in pool.map(self._cutter.decode, pieces) if isinstance(own, Decoded))
        return max(usable / sum(piece.samples for piece in pieces), 1 / _TRIED_PIECES)

    def sample(self, count: int, held_out: bool) -> list[Utterance]:
        candidates, found = self._candidates(held_out), list[Utterance]()
        with ThreadPoolExecutor(THREADS) as pool:
            while pieces := list(islice(candidates, min(count - len(found), 256))):
                found += filter(None, pool.map(self._on_disk, pieces))
        return found

    def _first_usable_window(self) -> tuple[int, int, list[Piece | Skip]]:
        failures: list[Skip] = []
        for number in range(len(self._windows)):
            entries = read_window(self.source, self._windows[number], self._cutter)
            if self._unfiltered.any_usable(entries):
                return number, sum(len(self._windows[own]) for own in range(number + 1)), entries
            results = (self._unfiltered.decode(entry) if isinstance(entry, Piece) else entry for entry in entries)
            failures += (result for result in islice(results, _ENOUGH_FAILURES) if isinstance(result, Skip))
            if len(failures) >= _ENOUGH_FAILURES:
                break
        listing = some(failures, 3, "; ")
        raise InputError(
            f"{self.source.spec} has no audio to train on ({listing or 'it is empty'}). Repair it, or leave it out."
        )

    def _choose_hold_out(self, pieces: Sequence[Piece], whole: bool) -> HoldOut:
        """Whole speakers if some are a small share of the audio, else whole recordings, else single pieces.

        Excluding audio can only add to the choice, so a stream never trains on what one without exclusions holds out.
        """
        levels: list[Level] = ["speaker", "recording", "piece"]
        for level in levels[0 if any(piece.item.speaker for piece in pieces) else 1 :]:
            rule = HoldOut(level, further_share=0 if whole or level == "speaker" else _FURTHER_SHARE)
            if not (chosen := _with_more(rule, pieces, self._unfiltered)):
                continue
            if self._cutter.any_usable(piece for piece in pieces if chosen.covers(piece.item, piece.start)):
                return chosen
            return _with_more(chosen, pieces, self._cutter) or chosen
        return HoldOut("piece")

    def _candidates(self, held_out: bool) -> Iterator[Piece]:
        """Window after window, with the speakers of each taking turns."""
        rule = self.hold_out
        stop = self._first + self.source.searched_windows if held_out else len(self._windows)
        for number in range(self._first, min(stop, len(self._windows))):
            entries: Sequence[Piece | Skip] | None = self._kept if number == self._first else None
            if entries is None:
                wanted = None if rule.level == "piece" else lambda item: rule.covers(item) == held_out
                entries = read_window(self.source, self._windows[number], self._cutter, wanted)
            voices = defaultdict(list)
            side = [own for own in entries if isinstance(own, Piece) and rule.covers(own.item, own.start) == held_out]
            for piece in _shuffled(side):
                voices[piece.item.speaker or piece.item.path].append(piece)
            yield from (piece for turn in zip_longest(*voices.values()) for piece in turn if piece)

    def _on_disk(self, piece: Piece) -> Utterance | None:
        if isinstance(decoded := self._cutter.decode(piece), Skip):
            if decoded.kind == "corrupt":
                log.warning(f"Skipping {decoded}.")
            return None
        if piece.item.encoded is None:
            return piece.item.utterance(decoded.clip.start, decoded.clip.end)
        copy = cache_folder() / "streams" / f"{decoded.clip.content}.wav"
        if not copy.is_file():
            with atomically(copy) as scratch:
                soundfile.write(scratch, decoded.wave, SAMPLE_RATE, "FLOAT", format="WAV")
        return piece.item._replace(path=str(copy)).utterance(None, None)


def _with_more(rule: HoldOut, pieces: Sequence[Piece], cutter: Cutter) -> HoldOut | None:
    """Hold out a small share of usable audio besides; None if there is none, or if nothing would be left."""
    groups, total = defaultdict(list), sum(piece.samples for piece in pieces)
    for piece in pieces:
        groups[rule.key(piece.item, piece.start)].append(piece)
    keys, held = set[str](), 0.0
    for key in _shuffled(list(groups)):
        share = sum(piece.samples for piece in groups[key]) / total
        fits = held + share <= _HELD_SHARE if keys else rule.level == "piece" or share <= _LARGEST_GROUP
        if fits and cutter.any_usable(groups[key]):
            keys.add(key)
            held += share
    rule = replace(rule, keys=rule.keys | keys)
    return rule if keys and cutter.any_usable(own for own in pieces if not rule.covers(own.item, own.start)) else None


def _refuse_damage(source: Source, items: Sequence[Item], damage: Sequence[Skip]) -> None:
    """A broken shard is skipped like one item, though it holds many. So its weight is judged here, at the start."""
    lost, read = sum(skip.lost_bytes for skip in damage), sum(len(item.encoded or b"") for item in items)
    listing = some(damage, 5, "\n  ")
    require(
        lost <= CORRUPT_SHARE * (lost + read),
        f"Too much of {source.spec} is corrupt. Download these shards again, or remove them:\n  {listing}",
    )


def _shuffled(items: list[Own]) -> list[Own]:
    return [items[place] for place in np.random.default_rng(0).permutation(len(items))]
