"""A source of ordinary files. A block is one item."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from ssl_ser.data.streams.pieces import Item, Skip
from ssl_ser.errors import require

_CHUNK = 64


class _Index(NamedTuple):
    chunks: list[bytes]
    size: int
    fingerprint: str


class Listing:
    """The names are gathered on first use and kept compressed, at a few bytes each where they are alike."""

    window = 512
    searched_windows = 64

    def __init__(self, spec: str, items: Iterator[Item]) -> None:
        first = list(islice(items, 1))
        require(first, f"{spec} holds no audio files. Give the folder that does, or a manifest.")
        self.spec = spec
        self._items: Iterator[Item] = chain(first, items)

    @cached_property
    def _index(self) -> _Index:
        chunks, size, digest = [], 0, hashlib.sha256()
        while chunk := list(islice(self._items, _CHUNK)):
            text = json.dumps(chunk).encode()
            digest.update(text)
            chunks.append(zlib.compress(text, 3))
            size += len(chunk)
        del self._items  # a generator cannot be sent to a worker
        return _Index(chunks, size, digest.hexdigest())

    def __len__(self) -> int:
        return self._index.size

    def fingerprint(self) -> str:
        return self._index.fingerprint

    def share(self, rank: int, world_size: int) -> range:
        return range(rank, len(self), world_size)

    def read(self, block: int) -> list[Item | Skip]:
        chunk, place = divmod(block, _CHUNK)
        return [Item(*json.loads(zlib.decompress(self._index.chunks[chunk]))[place])]

    def part_of_whole(self, blocks: int, items: Sequence[Item]) -> float:
        return blocks / len(self)
