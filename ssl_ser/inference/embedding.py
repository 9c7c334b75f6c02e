"""Vectors of clips or of their frames, from a trained model or a bare encoder, in a NumPy archive."""

import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.inference.recordings import Segment, Window, name_of
from ssl_ser.models.layer_pooling import JoinedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import Mean
from ssl_ser.storage import atomically

MARK = b"ssl-ser embeddings, format 1"


def bare_model(checkpoint: str) -> EmotionModel:
    """No heads and neutral statistics: its embedding is every layer's mean, side by side."""
    return EmotionModel(PretrainedEncoder(checkpoint).load(), Mean(), JoinedLayers(), [])


def write_embeddings(path: Path, segments: Sequence[Segment], windows: Iterable[Window], model: EmotionModel) -> int:
    """Frames are written as they come, so that hours of them need no memory. Returns the number of rows."""
    columns: dict[str, list[Any]] = defaultdict(list)
    with atomically(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:

        def write(name: str, array: np.ndarray) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)

        archive.comment = MARK
        for row, (recording, start, end, prediction, channel) in enumerate(windows):
            missing = prediction.embedding is None
            values = {
                "file": name_of(segments[recording].audio),
                "channel": "mix" if channel is None else str(channel),
                "start": start,
                "end": end,
                "status": prediction.status,
                "embedding": np.full(model.embedding_size, np.nan, np.float32) if missing else prediction.embedding,
            }
            if model.labels:
                values["probabilities"] = [prediction.probabilities.get(name, np.nan) for name in model.labels]
            for name, value in values.items():
                columns[name].append(value)
            if prediction.frames is not None:
                write(f"frames_{row}", prediction.frames)
        for name, column in (columns | ({"labels": model.labels} if model.labels else {})).items():
            write(name, np.array(column))
    return len(columns["file"])
