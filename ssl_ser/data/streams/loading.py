"""The processes of a stream: one that plans batches, and DataLoader workers that decode them and keep no state."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from ssl_ser.data.batches import Batch
from ssl_ser.data.packing import PackedBatch
from ssl_ser.data.streams.order import Order, Plan, Position
from ssl_ser.data.streams.pieces import Cutter, Decoded, Piece, Skip
from ssl_ser.errors import InputError


@dataclass
class Loaded:
    batch: Batch | None  # none if every piece was skipped
    outcomes: list[tuple[int, Skip | None]]  # of each entry, with its source's number
    after: list[Position]

    def pin_memory(self) -> Self:
        return replace(self, batch=self.batch and self.batch.pin_memory())


def load(order: Order, positions: Sequence[Position], workers: int, pinned: bool) -> Iterator[Loaded | InputError]:
    """An InputError comes as a value, since a DataLoader would wrap it in a traceback."""

    def options() -> dict[str, Any]:
        # With its own generator, a loader that starts leaves the training's random state alone.
        return {
            "batch_size": None,
            "collate_fn": _same,
            "worker_init_fn": _end_with_parent,
            "generator": torch.Generator(),
        }

    plans = DataLoader(_Planner(order, positions), num_workers=min(workers, 1), **options())
    sampler = (plan for plan in plans)  # a loader asks its sampler for an iterator twice
    return iter(DataLoader(_Reader(order.cutter), sampler=sampler, num_workers=workers, pin_memory=pinned, **options()))


class _Planner(IterableDataset[Plan | InputError]):
    def __init__(self, order: Order, positions: Sequence[Position]) -> None:
        self._order, self._positions = order, positions

    def __iter__(self) -> Iterator[Plan | InputError]:
        # The training process gets no lasting thread: it forks other loaders, whose workers could inherit a held lock.
        background = ThreadPoolExecutor(len(self._positions)) if get_worker_info() else None
        try:
            yield from self._order.plans(self._positions, background)
        except InputError as error:
            yield error


class _Reader(Dataset[Loaded | InputError]):
    def __init__(self, cutter: Cutter) -> None:
        self._cutter = cutter

    def __getitem__(self, index: Plan | InputError) -> Loaded | InputError:
        if isinstance(index, InputError):
            return index
        results = [
            (number, self._cutter.decode(own) if isinstance(own, Piece) else own) for number, own in index.entries
        ]
        batch = None
        if decoded := [result for _, result in results if isinstance(result, Decoded)]:
            audio = PackedBatch.of([own.wave for own in decoded])
            batch = Batch(
                [-1] * len(decoded), [own.clip for own in decoded], [False] * len(decoded), audio, None, None, []
            )
        return Loaded(batch, [(number, own if isinstance(own, Skip) else None) for number, own in results], index.after)


def _same(value: Any) -> Any:
    return value


def _end_with_parent(worker: int) -> None:
    """After a SIGKILL, a worker that is halfway through a large message would wait for the other half for ever."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
