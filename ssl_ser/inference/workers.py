"""Decoding in several processes: one core cannot feed a GPU. The order stays, and memory is bounded."""

import mmap
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.clips import MAX_SECONDS
from ssl_ser.data.packing import fill
from ssl_ser.errors import InputError
from ssl_ser.inference.recordings import OnError, Piece, Segment

Read = Callable[[Iterable[Any], OnError | None, int], Iterator[Piece]]  # recordings, on_error, the first one's position

_SLOT = 2 * MAX_SECONDS * SAMPLE_RATE  # samples that are handed over at a time
_SLOTS = 16  # so a worker gets at most 16 minutes, or 61 MB, ahead
_SHARE_SECONDS = 120  # short files are dealt in runs of about so much
_BYTES_A_SECOND = 16000  # a guess, between MP3 and WAV


def worker_count(asked: int | None, device_type: str) -> int:
    """They are forked, so that a script needs no `__main__` guard, and that is safe only on Linux."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    automatic = min(14, len(os.sched_getaffinity(0)) - 2) if device_type == "cuda" else 0
    return max(0, automatic) if asked is None else asked


@contextmanager
def decoding(
    read: Read, recordings: Iterable[Any], on_error: OnError | None, workers: int
) -> Iterator[Iterator[Piece]]:
    """What `read` gives. Only a list of files is shared out."""
    shares = _shares(recordings) if workers else []
    if len(shares) < 2:
        yield read(recordings, on_error, 0)
        return
    crew: list[_Worker] = []
    try:
        for place in range(size := min(workers, len(shares))):
            crew.append(_Worker(read, shares[place::size], on_error is not None, crew))
        yield (piece for place in range(len(shares)) for piece in crew[place % size].next_share(on_error))
    finally:
        for worker in crew:
            worker.stop()


def _shares(recordings: Iterable[Any]) -> list[tuple[int, list[Segment]]]:
    """Runs of recordings, each with the position of its first."""
    listed = recordings if isinstance(recordings, Sequence) else ()
    segments = [own if isinstance(own, Segment) else Segment(own) for own in listed]
    if not all(isinstance(own.audio, str | os.PathLike) for own in segments):
        return []
    runs = list(fill(segments, _rough_seconds, _SHARE_SECONDS))
    return list(zip(np.cumsum([0, *map(len, runs)]).tolist(), runs, strict=False))


def _rough_seconds(segment: Any) -> int:
    with suppress(OSError, ValueError, OverflowError):  # reading it will say why
        seconds = os.path.getsize(segment.audio) / _BYTES_A_SECOND if segment.end is None else segment.end
        return max(1, int(seconds - (segment.start or 0)))
    return 1


class _Worker:
    """Samples go through a ring of slots in shared memory, as a pipe is too slow for them; the rest is pickled."""

    def __init__(
        self, read: Read, shares: Sequence[tuple[int, list[Segment]]], tolerant: bool, others: Sequence["_Worker"]
    ) -> None:
        self._ring = np.frombuffer(mmap.mmap(-1, _SLOTS * _SLOT * 4), np.float32).reshape(_SLOTS, _SLOT)
        self._pipe, far = multiprocessing.Pipe()
        arguments = (far, read, shares, tolerant, [own._pipe for own in (*others, self)])
        self._process = multiprocessing.get_context("fork").Process(target=self._work, args=arguments, daemon=True)
        self._process.start()
        far.close()

    def next_share(self, on_error: OnError | None) -> Iterator[Piece]:
        while (message := self._receive()) is not None:
            if isinstance(message, Exception):
                raise message
            slot, windows, lengths, errors = message
            waves = np.split(self._ring[slot, : sum(lengths)].copy(), np.cumsum(lengths))
            with suppress(OSError):  # it has finished
                self._pipe.send_bytes(b"free")
            for error in errors:
                assert on_error is not None
                on_error(error)
            yield from (
                Piece(window, wave if len(wave) else None) for window, wave in zip(windows, waves, strict=False)
            )

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self) -> Any:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            raise InputError("A decoding process was killed. Check the free memory, or set the workers to 0.") from None

    def _work(self, pipe: Connection, read: Read, shares: Any, tolerant: bool, inherited: Sequence[Connection]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for own in inherited:  # or the death of the main process would go unnoticed
            own.close()
        errors: list[InputError] = []
        turns = count()
        with suppress(EOFError, ConnectionError):
            for first, segments in shares:
                failure: list[Exception] = []
                found = _until_failure(read(segments, errors.append if tolerant else None, first), failure)
                for batch in fill(found, Piece.cost, _SLOT):
                    if (turn := next(turns)) >= _SLOTS:
                        pipe.recv_bytes()
                    waves = [np.zeros(0, np.float32) if piece.wave is None else piece.wave for piece in batch]
                    lengths = list(map(len, waves))
                    np.concatenate(waves, out=self._ring[turn % _SLOTS, : sum(lengths)])
                    pipe.send((turn % _SLOTS, [piece.window for piece in batch], lengths, errors))
                    errors.clear()
                pipe.send(failure[0] if failure else None)
            while True:  # to leave with acknowledgements unread would reset the connection
                pipe.recv_bytes()


def _until_failure(found: Iterator[Piece], failure: list[Exception]) -> Iterator[Piece]:
    try:
        yield from found
    except Exception as error:  # it is raised in the main process, in its turn
        failure.append(error)
