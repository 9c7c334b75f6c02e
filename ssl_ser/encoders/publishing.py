"""Writing an encoder as a folder that transformers' `from_pretrained` loads."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.encoders.lora import merged_state
from ssl_ser.encoders.weights import MASK_EMBEDDING, MODEL_WEIGHTS, WEIGHT_NORM, write_tensors
from ssl_ser.storage import atomically, remove, write_json

_NOT_THEIRS = ("do_normalize", "truncated", "num_mel_bins", "max_source_positions")


def publish(encoder: SpeechEncoder, folder: Path, settings: Mapping[str, Any], heads: Mapping[str, Tensor]) -> None:
    """`settings` and `heads` belong to a pretraining model, in which the encoder goes by its family's name."""
    shape, tensors = encoder.shape, merged_state(encoder)
    if shape.do_stable_layer_norm and shape.truncated:  # transformers always closes such an encoder with a norm
        tensors["encoder.layer_norm.weight"] = torch.ones(encoder.width)
        tensors["encoder.layer_norm.bias"] = torch.zeros(encoder.width)
    tensors[MASK_EMBEDDING] = encoder.mask_embedding()
    for theirs, ours in WEIGHT_NORM.items():
        tensors = {name.replace(ours, theirs): tensor for name, tensor in tensors.items()}
    if heads:
        tensors = {f"{shape.model_type}.{name}": tensor for name, tensor in tensors.items()} | dict(heads)
    config = {name: value for name, value in asdict(shape).items() if name not in _NOT_THEIRS}
    preprocessing = {
        "feature_extractor_type": "Wav2Vec2FeatureExtractor",
        "sampling_rate": SAMPLE_RATE,
        "do_normalize": shape.do_normalize,
        "return_attention_mask": shape.feat_extract_norm == "layer",
    }
    with atomically(folder) as scratch:
        write_json(scratch / "config.json", config | {"layerdrop": 0.0, **settings})
        write_json(scratch / "preprocessor_config.json", preprocessing)
        write_tensors(scratch / MODEL_WEIGHTS, tensors)
        remove(folder)
