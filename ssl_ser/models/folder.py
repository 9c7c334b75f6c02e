"""The model folder: JSON and safetensors, and all that scoring needs. Loading one runs no code from it."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ssl_ser import __version__
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.encoders import engineered, spectrogram
from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.base import Encoder
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.encoders.lora import merged_state
from ssl_ser.encoders.weights import (
    MODEL_DESCRIPTION,
    MODEL_FORMAT,
    MODEL_WEIGHTS,
    assign_tensors,
    read_description,
    read_tensors,
    write_tensors,
)
from ssl_ser.errors import InputError, require
from ssl_ser.models.ensemble import ENSEMBLE_PARTS
from ssl_ser.models.heads import ClassHead, Head, ValueHead
from ssl_ser.models.layer_pooling import LAYER_POOLINGS, LayerPooling
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import TIME_POOLINGS, TimePooling
from ssl_ser.storage import atomically, remove, write_json

Part = Encoder | TimePooling | LayerPooling | Head
_CLASSES: list[type] = [*spectrogram.ENCODERS, *engineered.ENCODERS, *TIME_POOLINGS, *LAYER_POOLINGS]
_PARTS = {part.__name__: part for part in (*_CLASSES, *ENSEMBLE_PARTS, ClassHead, ValueHead)}
_HELD = "held_parts"


def describe(model: EmotionModel) -> dict[str, Any]:
    return {
        "format_version": MODEL_FORMAT,
        "ssl_ser": __version__,
        "sample_rate": SAMPLE_RATE,
        "trim_silence": model.trim_silence,
        "per_speaker": model.per_speaker,
        "heads": [_describe_part(head) for head in model.head_of.values()],
        "domains": model.standardiser.domains,
        "default_domain": model.standardiser.default,
        "time_pooling": _describe_part(model.time_pooling),
        "layer_pooling": _describe_part(model.layer_pooling),
        "encoder": _describe_part(model.encoder),
    }


def save_model(model: EmotionModel, folder: Path, provenance: dict[str, Any]) -> None:
    with atomically(folder) as scratch:
        write_json(scratch / MODEL_DESCRIPTION, describe(model) | {"provenance": provenance})
        write_tensors(scratch / MODEL_WEIGHTS, merged_state(model))
        remove(folder)


def find_model(path: str | os.PathLike[str]) -> Path:
    """The model folder, given itself or its run folder."""
    path = Path(path).expanduser()
    require(path.is_dir(), f"{path} is not a folder. Give a run folder, or the 'model' folder in one.")
    for folder in (path, path / "model"):
        if (folder / MODEL_DESCRIPTION).is_file():
            return folder
    raise InputError(
        f"{path} holds no trained model. Give a finished run's folder; to finish a stopped run, repeat its "
        "`lightning fit` command with the same --run_dir. `crossval` keeps models only with --keep_models, in folds/."
    )


def load_model(path: str | os.PathLike[str]) -> EmotionModel:
    folder = find_model(path)
    description, build = read_description(folder), partial(_build_part, source=str(folder))
    try:
        with torch.device("meta"):
            model = EmotionModel(
                build(description["encoder"]),
                build(description["time_pooling"]),
                build(description["layer_pooling"]),
                list(map(build, description["heads"])),
                description["domains"],
                description["default_domain"],
                description["trim_silence"],
                description["per_speaker"],
            )
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{folder / MODEL_DESCRIPTION} is damaged ({error!r}). Restore it from a good copy."
        ) from error
    assign_tensors(model, read_tensors(folder / MODEL_WEIGHTS), folder)
    return model.requires_grad_(False).eval()


def _describe_part(part: Part) -> dict[str, Any]:
    """A transformer is described by its configuration alone. An ensemble's parts hold lists of further parts."""
    if isinstance(part, SpeechEncoder):
        return part.settings()
    name = type(part).__name__
    require(_PARTS.get(name) is type(part), f"A model folder cannot hold a {name}. Use one of: {', '.join(_PARTS)}.")
    settings: dict[str, Any] = part.settings()
    held: dict[str, Any] = {key: own for key, own in settings.items() if isinstance(own, nn.ModuleList)}
    return {"class": name, **settings, **{key: {_HELD: list(map(_describe_part, own))} for key, own in held.items()}}


def _build_part(description: dict[str, Any], source: str) -> Any:
    if "class" not in description and "model_type" in description:
        return SpeechEncoder(Architecture.from_config(description, source))
    settings = {
        key: [_build_part(part, source) for part in own[_HELD]] if isinstance(own, dict) and _HELD in own else own
        for key, own in description.items()
        if key != "class"
    }
    return _PARTS[description["class"]](**settings)
