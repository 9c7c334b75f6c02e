"""Holding a written graph against PyTorch, and its int8 form against it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch

from ssl_ser.corpora.synthesis import Channel, Style, Voice, record, speak
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch
from ssl_ser.errors import require
from ssl_ser.inference.export.graph import INPUT
from ssl_ser.inference.export.tracing import heads_in_order
from ssl_ser.models.heads import ValueHead
from ssl_ser.models.model import EmotionModel

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
_EMBEDDING_TOLERANCE = 1e-2  # of its length. It shows a fault that saturated probabilities would hide.
_LENGTHS, _BATCH_SIZES = (6001, 27183, 70000), (1, 3)
_POOR_AGREEMENT = 0.9


class CheckClip(NamedTuple):
    wave: np.ndarray
    label: str | None = None


def check_against_torch(path: Path, model: EmotionModel) -> dict[str, Any]:
    """Raise unless the graph gives the model's scores, on batches of speech-like sound with silence in it."""
    session, phrases, scores, embeddings = _session(path), synthetic_clips(), [], []
    for length, size in product(_LENGTHS, _BATCH_SIZES):
        waves = [np.resize(np.pad(next(phrases).wave, (row * length // 4, 0)), length) for row in range(size)]
        *found, found_embedding = session.run(None, {INPUT: np.stack(waves)})
        with torch.no_grad():
            embedding = model.embed(model.pool(PackedBatch.of(waves, model.trim_silence)))
            expected = [head.scores(head(embedding)).numpy() for head in heads_in_order(model)]
        scores.append(_differences(model, found, expected).max())
        embeddings.append(np.linalg.norm(found_embedding - embedding.numpy()) / max(embedding.norm().item(), 1))
    worst, worst_embedding = float(np.max(scores)), float(np.max(embeddings))
    require(
        worst <= TOLERANCE and worst_embedding <= _EMBEDDING_TOLERANCE,
        f"The ONNX graph differs from PyTorch by {worst:.2g} in its scores, and by {worst_embedding:.2g} of its "
        "embedding, so nothing was exported. Upgrade onnxruntime and onnxscript, or score with `lightning predict`.",
    )
    return {
        "lengths": _LENGTHS,
        "batch_sizes": _BATCH_SIZES,
        "largest_difference": worst,
        "embedding_difference": worst_embedding,
    }


def compare_int8(exact: Path, int8: Path, model: EmotionModel, clips: Iterable[CheckClip]) -> dict[str, Any]:
    sessions, labels, outputs = (_session(exact), _session(int8)), [], []
    for wave, label in clips:
        labels.append(label)
        outputs.append([session.run(None, {INPUT: wave[None]})[:-1] for session in sessions])
    require(outputs, "None of the audio for checking int8 holds speech. Give other audio to --check.")
    expected, found = ([*map(np.concatenate, zip(*own, strict=True))] for own in zip(*outputs, strict=True))
    differences = _differences(model, found, expected)
    require(np.isfinite(differences).all(), "The int8 graph's output is not finite. Export without --int8.")
    report: dict[str, Any] = {
        "clips": len(labels),
        "mean_difference": float(differences.mean()),
        "largest_difference": float(differences.max()),
    }
    if model.labels:
        before, after = (np.array(model.labels)[own[0].argmax(1)] for own in (expected, found))
        report["same_prediction"] = float(np.mean(before == after))
        if any(labels):
            report |= {"uar_fp32": _mean_recall(labels, before), "uar_int8": _mean_recall(labels, after)}
        if report["same_prediction"] < _POOR_AGREEMENT:
            log.warning("int8 often disagrees with fp32 for this model. Prefer the fp32 graph.")
    return report


def synthetic_clips() -> Iterator[CheckClip]:
    """Speech-like phrases without end, always the same."""
    random = np.random.default_rng(0)
    while True:
        sound = speak(Voice(random.uniform(90, 240), 1, 0.2), Style(*random.uniform(0, 0.8, 6)), random)
        yield CheckClip(record(sound, Channel((60, SAMPLE_RATE * 0.48), 0.2, 35), random).astype(np.float32))


def _session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def _differences(model: EmotionModel, found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> np.ndarray:
    """Each clip's largest, over probabilities and over ratings as shares of their ranges."""
    spans = [head.high - head.low if isinstance(head, ValueHead) else 1 for head in heads_in_order(model)]
    gaps = [np.abs(a - b).reshape(len(a), -1) / span for a, b, span in zip(found, expected, spans, strict=True)]
    return np.concatenate(gaps, 1).max(1)


def _mean_recall(labels: Sequence[str | None], predictions: np.ndarray) -> float:
    truth = np.array(labels)
    return float(np.mean([np.mean(predictions[truth == name] == name) for name in set(labels) if name]))
