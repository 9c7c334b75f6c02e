"""The order of a rank's pieces. It follows from the seed and the sources alone, so a position is a few numbers."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.streams.pieces import Cutter, Decoded, Piece, Skip
from ssl_ser.data.streams.sources import Windows, read_window
from ssl_ser.data.streams.survey import Survey
from ssl_ser.errors import require

_LONG = 60 * SAMPLE_RATE  # ranks share a longer recording of a small source
_HEAVY_BYTES = 2**22
_MOST_ENTRIES = 4096  # in one plan, so that a run of bad items is reported


class Position(NamedTuple):
    lap: int = 0  # the pass over the source
    window: int = 0
    offset: int = 0
    fruitful: bool = False  # whether this pass has had any usable audio
    borrowing: bool = False  # a rank whose own share has none reads the whole source
    clock: float = 0.0  # samples given, over the source's weight


class Plan(NamedTuple):
    entries: list[tuple[int, Piece | Decoded | Skip]]  # each with its source's number
    after: list[Position]


class Order(NamedTuple):
    surveys: Sequence[Survey]
    weights: Sequence[float]
    cutter: Cutter
    budget: float
    seed: int
    rank: int
    world_size: int

    def plans(self, positions: Sequence[Position], background: Executor | None = None) -> Iterator[Plan]:
        """Endless batches. Each piece comes from the source that is furthest behind its share of the audio."""
        cursors = [_Cursor(self, number, position, background) for number, position in enumerate(positions)]
        while True:
            entries: list[tuple[int, Piece | Decoded | Skip]] = []
            used = 0
            while len(entries) < _MOST_ENTRIES or used:
                cursor = min(cursors, key=lambda own: own.position.clock)
                entry = cursor.peek()
                samples = entry.samples if isinstance(entry, Piece) else 0
                if used and used + samples > self.budget:
                    break
                cursor.advance(samples)
                used += samples
                # A long recording's bytes are not sent to a worker once for each of its pieces.
                heavy = isinstance(entry, Piece) and len(entry.item.encoded or b"") > _HEAVY_BYTES
                entries.append(
                    (cursor.number, self.cutter.decode(entry) if isinstance(entry, Piece) and heavy else entry)
                )
            yield Plan(entries, [cursor.position for cursor in cursors])


class _Cursor:
    """One source, pass after pass. Within a window, all pieces are shuffled.

    Ranks own separate blocks of a large source. They all read a small one, and deal out its pieces by length.
    """

    def __init__(self, order: Order, number: int, position: Position, background: Executor | None) -> None:
        self.number, self.position = number, position
        self._order, self._survey, self._background = order, order.surveys[number], background
        self._small = 4 * len(self._survey.source) < self._survey.source.window * order.world_size
        self._entries: list[Piece | Skip] | None = None
        self._read: dict[tuple[int, ...], Future[list[Piece | Skip]]] = {}

    def peek(self) -> Piece | Skip:
        while True:
            if self._entries is None:
                self._entries = self._open_window()
            if self.position.offset < len(self._entries):
                return self._entries[self.position.offset]
            spec = self._survey.source.spec
            following = self._following(self.position)
            require(
                following.window or self.position.fruitful or not self.position.borrowing,
                f"{spec} has no audio left to train on: all is unreadable, or also in the validation or test data. "
                "Restore it, or leave it out.",
            )
            self.position, self._entries = following, None

    def advance(self, samples: int) -> None:
        clock = self.position.clock + samples / self._order.weights[self.number]
        self.position = self.position._replace(offset=self.position.offset + 1, clock=clock)

    def _following(self, position: Position) -> Position:
        if position.window + 1 < len(self._windows(position)):
            return position._replace(window=position.window + 1, offset=0)
        return Position(position.lap + 1, borrowing=position.borrowing or not position.fruitful, clock=position.clock)

    def _windows(self, position: Position) -> Windows:
        source, order = self._survey.source, self._order
        if self._small:  # every rank must see the same windows in every pass, or their shares would overlap
            return Windows(range(len(source)), source.window, [0])
        blocks = range(len(source)) if position.borrowing else source.share(order.rank, order.world_size)
        return Windows(blocks, source.window, self._seed(position, 0))

    def _blocks(self, position: Position) -> tuple[int, ...]:
        windows = self._windows(position)
        return windows[np.random.default_rng(self._seed(position, 1)).permutation(len(windows))[position.window]]

    def _seed(self, position: Position, use: int) -> list[int]:
        return [self._order.seed, self._order.rank, self.number, position.lap, use]

    def _open_window(self) -> list[Piece | Skip]:
        order, position, blocks = self._order, self.position, self._blocks(self.position)
        self._read = {blocks: self._read.get(blocks) or _finished(self._training_entries(blocks))}
        entries = self._read[blocks].result()
        if self._small and not position.borrowing:
            entries = _dealt(entries, order.rank, order.world_size, blocks[0])
        self.position = position._replace(fruitful=position.fruitful or order.cutter.any_usable(entries))
        if self._background and (ahead := self._blocks(self._following(self.position))) != blocks:
            self._read[ahead] = self._background.submit(self._training_entries, ahead)
        shuffle = np.random.default_rng(self._seed(position, 2 + position.window)).permutation(len(entries))
        return [entries[place] for place in shuffle.tolist()]

    def _training_entries(self, blocks: Sequence[int]) -> list[Piece | Skip]:
        entries, held = read_window(self._survey.source, blocks, self._order.cutter), self._survey.hold_out.covers
        return [entry for entry in entries if isinstance(entry, Skip) or not held(entry.item, entry.start)]


def _finished(entries: list[Piece | Skip]) -> Future[list[Piece | Skip]]:
    future: Future[list[Piece | Skip]] = Future()
    future.set_result(entries)
    return future


def _dealt(entries: Sequence[Piece | Skip], rank: int, world_size: int, first: int) -> list[Piece | Skip]:
    """Each item goes to the rank that has least audio so far; a long one, piece by piece."""
    loads, own = [0] * world_size, list[Piece | Skip]()
    for _, run in groupby(entries, lambda e: id(e.item if isinstance(e, Piece) and e.item_samples <= _LONG else e)):
        together, taker = list(run), loads.index(min(loads))
        loads[taker] += sum(entry.samples if isinstance(entry, Piece) else 1 for entry in together)
        if (taker + first) % world_size == rank:
            own += together
    return own
