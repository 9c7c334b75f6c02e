"""Writing a checkpoint while training goes on: on a GPU, an epoch can be over sooner than its gigabyte is on disk."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from ssl_ser.storage import atomically


class CheckpointWriter:
    """One file at a time, in order. Each appears whole or not at all."""

    def __init__(self) -> None:
        self._writing: Future[None] | None = None

    def write(self, checkpoint: dict[str, Any], path: Path, in_background: bool) -> None:
        self.wait()
        if not in_background:
            _save(checkpoint, path)
            return
        copy = apply_to_collection(checkpoint, Tensor, lambda tensor: tensor.detach().to("cpu", copy=True))
        thread = ThreadPoolExecutor(1, "checkpoint")
        self._writing = thread.submit(_save, copy, path)
        thread.shutdown(wait=False)

    def wait(self) -> None:
        """Raises what the last writing raised."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()


def _save(checkpoint: dict[str, Any], path: Path) -> None:
    with atomically(path) as scratch, scratch.open("wb") as file:
        torch.save(checkpoint, file)
