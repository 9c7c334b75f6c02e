"""What the frozen layers make of a clip, kept so that it is computed once for all epochs, folds, seeds and recipes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssl_ser.data.clips import Clip
from ssl_ser.data.store import TensorStore, digest

_FORMAT = 1  # raise it whenever the same audio and weights would give other features
_MEMORY_BYTES = 2**29


class Features(NamedTuple):
    vectors: Tensor  # [frozen states, width], pooled over time
    frames: Tensor | None  # [time, channels] that the tuned states are computed from, if there are any


class FeatureCache:
    """Entries are keyed by audio content and `settings`. Within one, each state goes by the fingerprint of the weights
    that made it, so encoders that differ only higher up share their lower layers."""

    def __init__(self, store: TensorStore, fingerprints: Sequence[str], settings: object, with_frames: bool) -> None:
        """`fingerprints` are the stem's, and then the frozen states'."""
        self._store, self._fingerprints, self.with_frames = store, list(fingerprints[1:]), with_frames
        self._settings, self._frames = digest(_FORMAT, fingerprints[:2][-1], settings), fingerprints[-1]
        # In one block: a small tensor for each clip would pin the heap where that clip's audio lay.
        self._memory = bytearray()
        self._places: dict[str, slice] = {}

    def read(self, clip: Clip) -> Features | None:
        vectors = self._recall(clip) if self._fingerprints else torch.zeros(0, 0)
        if vectors is None:
            entry = self._store.get(self._key(clip, "vectors"))
            if not entry.keys() >= set(self._fingerprints):
                return None
            vectors = self._remember(clip, entry)
        if not self.with_frames:
            return Features(vectors, None)
        entry = self._store.get(self._key(clip, self._frames))
        return Features(vectors, torch.from_numpy(entry["frames"])) if entry else None

    def write(self, clips: Sequence[Clip], features: list[Features]) -> list[Features]:
        """Returns the features to use. Stored values win, so that runs agree to the last bit, whoever came first."""
        if not clips:
            return features
        device = features[0].vectors.device
        kept = [self._write(clip, own) for clip, own in zip(clips, _moved(features, torch.device("cpu")), strict=True)]
        return _moved(kept, device)

    def _write(self, clip: Clip, features: Features) -> Features:
        vectors, frames = features
        if not all(own is None or np.isfinite(own.numpy()).all() for own in features):
            return features
        if len(vectors):
            entry = self._add(clip, "vectors", dict(zip(self._fingerprints, vectors.numpy(), strict=True)))
            vectors = self._remember(clip, entry)
        if frames is not None:
            frames = torch.from_numpy(self._add(clip, self._frames, {"frames": frames.numpy()})["frames"])
        return Features(vectors, frames)

    def _add(self, clip: Clip, kind: str, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        stored = self._store.get(key := self._key(clip, kind))
        if tensors.keys() - stored.keys():
            self._store.put(key, tensors | stored)
        return tensors | stored

    def _remember(self, clip: Clip, entry: dict[str, np.ndarray]) -> Tensor:
        vectors = torch.from_numpy(np.stack([entry[name] for name in self._fingerprints], dtype=np.float32))
        if len(self._memory) < _MEMORY_BYTES and clip.content not in self._places:
            self._places[clip.content] = slice(len(self._memory), len(self._memory) + vectors.nbytes)
            self._memory += vectors.numpy().tobytes()
        return vectors

    def _recall(self, clip: Clip) -> Tensor | None:
        if (place := self._places.get(clip.content)) is None:
            return None
        return torch.frombuffer(self._memory[place], dtype=torch.float32).view(len(self._fingerprints), -1)

    def _key(self, clip: Clip, kind: str) -> str:
        return digest(self._settings, clip.content, clip.used_samples, kind)


def _moved(features: list[Features], device: torch.device) -> list[Features]:
    """In fp32, and in one copy of each kind, since every copy from a GPU waits for it."""
    vectors = torch.stack([own.vectors for own in features]).to(device)
    frames = [own.frames for own in features if own.frames is not None]
    parts = torch.cat(frames).float().to(device).split(list(map(len, frames))) if frames else [None] * len(features)
    return list(map(Features, vectors, parts))
