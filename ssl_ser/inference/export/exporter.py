"""A folder to ship: the graph, its int8 form, their description, and a model card."""

import json
import logging
import random
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ssl_ser import __version__
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.errors import require
from ssl_ser.inference.export.checks import TOLERANCE, CheckClip, check_against_torch, compare_int8, synthetic_clips
from ssl_ser.inference.export.graph import INPUT, over_batch, write_graph
from ssl_ser.inference.export.history import History
from ssl_ser.inference.export.quantising import quantise
from ssl_ser.inference.export.tracing import OPSET, OneClip, Preparation, heads_in_order, trace
from ssl_ser.inference.options import Options
from ssl_ser.inference.recordings import Segment, pieces
from ssl_ser.inference.rendering import render
from ssl_ser.models.model import EmotionModel
from ssl_ser.progress import progress_bar
from ssl_ser.storage import atomically, write_json, write_text

log = logging.getLogger(__name__)

GRAPH, INT8_GRAPH, DESCRIPTION, CARD = "model.onnx", "model.int8.onnx", "export.json", "README.md"
_FORMAT = 1
_MOST_CLIPS, _SYNTHETIC_CLIPS = 300, 24


def refuse_used_folder(folder: Path) -> None:
    require(folder.suffix != ".onnx", f"An export is several files. Give --output a folder, which will hold {GRAPH}.")
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} exists, and an export replaces nothing. Remove it, or choose another --output.",
    )


def export_model(
    model: EmotionModel, history: History, folder: Path, int8: bool, check: Sequence[Path]
) -> dict[str, Any]:
    """Write the whole folder or nothing, and return its description. `model` is on the CPU."""
    model.transformer("ONNX export", " Ship the model folder instead, or export an ensemble's members one by one.")
    refuse_used_folder(folder)
    require(int8 or not check, "--check gives audio to compare the int8 graph on. Add --int8.")
    source, clips = _check_clips(history, check, model.labels) if int8 else ("", [])
    interface = _interface(model)
    names, metadata = list(interface["outputs"]), {"ssl_ser": json.dumps(interface, ensure_ascii=False)}
    log.info("Tracing the model.")
    preparation = trace(Preparation(model.trim_silence), 1).model_proto
    traced, checks = trace(OneClip(model), len(names)), {}
    with atomically(folder.resolve()) as scratch:
        scratch.mkdir()
        for name in (GRAPH, INT8_GRAPH) if int8 else (GRAPH,):
            graph = traced.model_proto
            if name == INT8_GRAPH:
                quantise(graph.graph)
            over_batch(preparation, graph, names)
            write_graph(graph, scratch / name, metadata)
        checks[GRAPH] = check_against_torch(scratch / GRAPH, model)
        if int8:
            counted = progress_bar("Checking int8", len(clips), "clip", iterable=clips)
            checks[INT8_GRAPH] = {"audio": source} | compare_int8(scratch / GRAPH, scratch / INT8_GRAPH, model, counted)
        description = interface | {"checks": checks}
        write_json(scratch / DESCRIPTION, description)
        write_text(scratch / CARD, render("card.md", **description, model=model, history=history, tolerance=TOLERANCE))
        refuse_used_folder(folder)
    return description


def _interface(model: EmotionModel) -> dict[str, Any]:
    outputs = {}
    for head in heads_in_order(model):
        name = f"{head.column}_prediction" if head.column in (INPUT, "probabilities", "embedding") else head.column
        outputs["probabilities" if head is model.emotion_head else name] = head.settings()
    return {
        "format_version": _FORMAT,
        "ssl_ser": __version__,
        "opset": OPSET,
        "input": INPUT,
        "sample_rate": SAMPLE_RATE,
        "labels": model.labels,
        "outputs": outputs | {"embedding": {"size": model.embedding_size}},
        "statistics": model.standardiser.default,
    }


def _check_clips(history: History, files: Sequence[Path], classes: Sequence[str]) -> tuple[str, list[CheckClip]]:
    """Real speech if any can be had: what was given, or else the run's test clips. Returns also which it is."""
    clips = [{"path": file} for file in files] or history.test_clips()
    if not clips:
        return "synthetic sound", list(islice(synthetic_clips(), _SYNTHETIC_CLIPS))
    clips = random.Random(0).sample(clips, min(len(clips), _MOST_CLIPS))

    def read(clip: dict[str, Any]) -> Iterator[CheckClip]:
        segment = Segment(*map(clip.get, ("path", "start", "end", "channel", "raw")))  # type: ignore[arg-type]
        waves = (piece.wave for piece in pieces([segment], options=Options(one_row=True)) if piece.wave is not None)
        label = clip.get("label")
        return (
            CheckClip(wave, label if label in classes else None) for wave in islice(waves, _MOST_CLIPS // len(clips))
        )

    return "the given audio" if files else "the run's test set", [own for clip in clips for own in read(clip)]
