"""Reading a span of a recording at a cost that does not grow with how far in it lies."""

import math
import os
import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.audio import SAMPLE_RATE, audio_info, read_blocks
from ssl_ser.data.decoding import open_decoder
from ssl_ser.data.store import TensorStore, digest
from ssl_ser.errors import InputError, require
from ssl_ser.storage import cache_folder

MAX_HOURS = 24
_NEAR_SECONDS = 60  # decoding this far is quick in any format
_PIECE = 30 * SAMPLE_RATE
_STORE_BYTES = 20e9
_decoding = threading.Lock()


def file_version(path: str) -> tuple[object, ...]:
    status = os.stat(path)
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def read_span(clip: Utterance, start: float | None, end: float | None) -> Iterator[np.ndarray]:
    """16 kHz blocks. A format that cannot seek, such as GSM or AMR, is decoded once into the cache and cut there."""
    _refuse_long(clip, max(start or 0, end or 0))
    far = start is not None and start > _NEAR_SECONDS and os.path.isfile(clip.path)
    if far and not _can_seek(clip.path, clip.raw, file_version(clip.path)):
        yield from _from_pieces(clip, start or 0, end)
        return
    for index, block in enumerate(read_blocks(clip.path, start, end, clip.channel, clip.raw)):
        if index == 2 and end is None:  # an ordinary clip has ended by now, and is spared a second opening
            _refuse_long(clip, audio_info(clip.path, clip.raw).seconds)
        yield block


def _refuse_long(clip: Utterance, seconds: float) -> None:
    require(
        seconds <= MAX_HOURS * 3600,
        f"{clip.path}: the clip reaches beyond {MAX_HOURS} hours (split the file, or check the unit of time)",
    )


@lru_cache(maxsize=2**16)
def _can_seek(path: str, raw: str | None, version: object) -> bool:
    try:
        with open_decoder(path, raw) as decoder:
            first = (_NEAR_SECONDS + 5) * decoder.rate
            return all(position > 0 for position, _ in islice(decoder.read(first, first + 1, 1024), 1))
    except InputError:
        return True  # reading it in the usual way names the fault


@cache
def _store(folder: Path) -> TensorStore:
    return TensorStore(folder / "decoded", _STORE_BYTES)


def _from_pieces(clip: Utterance, start: float, end: float | None) -> Iterator[np.ndarray]:
    first, last = round(start * SAMPLE_RATE), math.inf if end is None else round(end * SAMPLE_RATE)
    store, name = _store(cache_folder()), digest("decoded", 1, file_version(clip.path), clip.channel, clip.raw)
    index = first // _PIECE
    while index * _PIECE < last:
        with _decoding:
            piece, length = _piece(clip, store, name, index)
        reach = max(start, end or 0)
        require(
            reach <= length / SAMPLE_RATE + 0.05,
            f"{clip.path}: the segment reaches {reach:g} s but the recording lasts {length / SAMPLE_RATE:.2f} s",
        )
        offset, last = index * _PIECE, min(last, length)
        yield piece[max(0, first - offset) : max(0, int(last) - offset)]
        index += 1


def _piece(clip: Utterance, store: TensorStore, name: str, wanted: int) -> tuple[np.ndarray, int]:
    """A piece, and the recording's length. Where the cache lacks it, all pieces are made."""
    known, stored = store.get(digest(name, "length")), store.get(digest(name, wanted))
    piece, length = np.zeros(0, np.float32), 0
    if known and (stored or wanted * _PIECE > known["length"][0]):
        return stored.get("samples", piece), int(known["length"][0])
    for index, samples in enumerate(_cut(read_span(clip, None, None))):
        store.put(digest(name, index), {"samples": samples})
        piece, length = samples if index == wanted else piece, length + len(samples)
    store.put(digest(name, "length"), {"length": np.array([length])})
    return piece, length


def _cut(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    rest = np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        while len(rest) >= _PIECE:
            yield rest[:_PIECE]
            rest = rest[_PIECE:]
    yield rest
