"""A folder of tensor files that is bounded in size, and safe under kills and parallel runs."""

import hashlib
import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ssl_ser.storage import PARTIAL, atomically

log = logging.getLogger(__name__)

_SUFFIX = ".safetensors"
_SLACK = 0.1  # share of the bound that may be written between two sweeps
_ABANDONED_SECONDS = 3600


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class TensorStore:
    """Entries appear by an atomic rename, and may vanish at any time: a reader must be ready to compute them again."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._room = 0.0
        self._warned = False

    def get(self, key: str) -> dict[str, np.ndarray]:
        """The entry's tensors; none if it is absent or damaged."""
        if not self.max_bytes:
            return {}
        path = self._path(key)
        try:
            tensors = load(path.read_bytes())
        except (OSError, SafetensorError):
            return {}
        with suppress(OSError):
            os.utime(path)
        return tensors

    def put(self, key: str, tensors: Mapping[str, np.ndarray]) -> None:
        content = save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})
        if len(content) > self.max_bytes:
            return
        try:
            if len(content) > self._room:
                self._room = max(len(content), _SLACK * self.max_bytes)
                self._shrink_to(self.max_bytes - self._room)
            self._room -= len(content)
            with atomically(self._path(key)) as scratch:
                scratch.write_bytes(content)
        except OSError as error:
            if not self._warned:
                log.warning(f"Cannot write to the cache ({error}), so work is repeated. Set SSL_SER_CACHE elsewhere.")
            self._warned = True

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}{_SUFFIX}"

    def _shrink_to(self, size: float) -> None:
        """Remove the entries that were used longest ago, and what killed writers left."""
        entries = []
        for path in self.folder.glob("??/*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix == _SUFFIX:
                    entries.append((status.st_mtime_ns, status.st_size, path))
                elif path.suffix == PARTIAL and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
        excess = sum(entry[1] for entry in entries) - size
        for _, entry_size, path in sorted(entries):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= entry_size
