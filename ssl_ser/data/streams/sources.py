"""From a corpus's spec to a source: numbered blocks that can be read in any order, a window of them at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import numpy as np

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES, walk
from ssl_ser.corpora.catalog import read_corpora
from ssl_ser.corpora.hub import is_dataset
from ssl_ser.corpora.librispeech import librispeech_clips
from ssl_ser.corpora.tedlium import read_tedlium
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.streams.listing import Listing
from ssl_ser.data.streams.pieces import Cutter, Item, Piece, Skip
from ssl_ser.data.streams.shards import Shards
from ssl_ser.errors import require

THREADS = 4
_LARGE_CORPORA = ("librispeech", "tedlium")


class Source(Protocol):
    spec: str
    window: int  # blocks that are held and shuffled together
    searched_windows: int  # how far it is worth looking for more held-out audio

    def __len__(self) -> int:
        """The number of blocks."""

    def fingerprint(self) -> str:
        """It changes when the blocks do."""

    def share(self, rank: int, world_size: int) -> range:
        """A rank's own blocks."""

    def read(self, block: int) -> list[Item | Skip]: ...

    def part_of_whole(self, blocks: int, items: Sequence[Item]) -> float:
        """About what share of the source these items are, which were read from so many blocks."""


def always_streamed(spec: str) -> bool:
    return spec.partition(":")[0] in _LARGE_CORPORA or is_dataset(spec)


def open_source(spec: str) -> Source:
    name, _, folder = spec.partition(":")
    if name in _LARGE_CORPORA:
        require(os.path.isdir(folder), f"Corpus {spec} was not found. Write {name}:/its/folder.")
        return Listing(
            spec, _items(read_tedlium(Path(folder))) if name == "tedlium" else _librispeech_items(Path(folder))
        )
    if is_dataset(spec):
        return Shards(spec)
    if os.path.isdir(spec):
        return Listing(spec, _folder_items(spec))
    return Listing(spec, _items(read_corpora([spec])[0]))


def _items(utterances: Iterable[Utterance]) -> Iterator[Item]:
    for own in utterances:
        yield Item(
            own.path, own.corpus, own.origin or own.corpus, own.speaker, own.start, own.end, own.channel, own.raw
        )


def _librispeech_items(folder: Path) -> Iterator[Item]:
    """Building an Utterance for each clip would double the time to the first batch."""
    return (Item(path, "librispeech", "librispeech", speaker) for path, speaker in librispeech_clips(folder))


def _folder_items(folder: str) -> Iterator[Item]:
    corpus = Path(folder).stem
    for parent, names in walk(folder):
        audio = (name for name in names if name[name.rfind(".") :].lower() in AUDIO_SUFFIXES)
        yield from (Item(f"{parent}{os.sep}{name}", corpus, folder) for name in audio)


class Windows:
    """Blocks in groups of at most `size`, each block in one.

    The blocks are cut into stretches, and a window takes one block from a random place in each. So every window spans
    the whole of a sorted source, and no permutation as long as the source is held.
    """

    def __init__(self, blocks: range, size: int, seed: Sequence[int]) -> None:
        self._blocks, self._count = blocks, -(-len(blocks) // size)
        self._turns = np.random.default_rng(seed).integers(max(1, self._count), size=size)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> tuple[int, ...]:
        places = np.arange(len(self._turns)) * self._count + (self._turns + number) % self._count
        return tuple(self._blocks[place] for place in places.tolist() if place < len(self._blocks))


def read_window(
    source: Source, blocks: Sequence[int], cutter: Cutter, wanted: Callable[[Item], bool] | None = None
) -> list[Piece | Skip]:
    """The pieces of these blocks, in order. Threads hide the waits for a network or its file system."""

    def read(run: Sequence[int]) -> list[Piece | Skip]:
        entries: list[Piece | Skip] = []
        for item in (item for block in run for item in source.read(block)):
            if isinstance(item, Skip):
                entries.append(item)
            elif wanted is None or wanted(item):
                entries += cutter.cut(item)
        return entries

    size = max(1, len(blocks) // (8 * THREADS))
    with ThreadPoolExecutor(THREADS) as pool:
        runs = pool.map(read, (blocks[first : first + size] for first in range(0, len(blocks), size)))
        return [entry for run in runs for entry in run]
