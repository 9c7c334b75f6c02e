"""The shape of an encoder, under the names and defaults of transformers' `config.json`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from ssl_ser.errors import require

FAMILIES = ("wav2vec2", "hubert", "wavlm", "whisper")
MEL_WINDOW, MEL_HOP = 400, 160  # of Whisper's spectrogram
_WHISPER_NAMES = {
    "d_model": "hidden_size",
    "encoder_layers": "num_hidden_layers",
    "encoder_attention_heads": "num_attention_heads",
    "encoder_ffn_dim": "intermediate_size",
    "dropout": "hidden_dropout",
}
_ONLY_SUPPORTED = {
    "hidden_act": "gelu",
    "activation_function": "gelu",
    "feat_extract_activation": "gelu",
    "adapter_attn_dim": None,
    "conv_pos_batch_norm": False,
}


@dataclass(frozen=True)
class Architecture:
    """`layerdrop` is absent on purpose: layer pooling and DDP need every layer in every step."""

    model_type: str
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    layer_norm_eps: float = 1e-5
    do_stable_layer_norm: bool = False  # norm before each block, not after it
    conv_dim: Sequence[int] = (512,) * 7
    conv_kernel: Sequence[int] = (10, 3, 3, 3, 3, 2, 2)
    conv_stride: Sequence[int] = (5, 2, 2, 2, 2, 2, 2)
    conv_bias: bool = False
    feat_extract_norm: str = "group"
    feat_proj_layer_norm: bool = True
    num_conv_pos_embeddings: int = 128
    num_conv_pos_embedding_groups: int = 16
    num_buckets: int = 320
    max_bucket_distance: int = 800
    num_mel_bins: int = 80
    max_source_positions: int = 1500
    hidden_dropout: float = 0.1
    attention_dropout: float = 0.1
    activation_dropout: float = 0.1
    feat_proj_dropout: float = 0.0
    do_normalize: bool = True  # of the waveform; from preprocessor_config.json
    truncated: bool = False  # the top layers are gone, and with them a pre-norm encoder's closing norm

    @classmethod
    def from_config(cls, config: Mapping[str, Any], source: str) -> Self:
        family = config.get("model_type")
        require(
            family in FAMILIES,
            f"{source} is a '{family}' model. Set --model.encoder.checkpoint to a wav2vec2, HuBERT, WavLM or Whisper.",
        )
        for name, supported in _ONLY_SUPPORTED.items():
            found = config.get(name, supported)
            require(found == supported, f"{source} has {name}={found}, which is not supported. Choose another encoder.")
        values: dict[str, Any] = {field.name: config[field.name] for field in fields(cls) if field.name in config}
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        if family == "whisper":
            values |= {own: config[name] for name, own in _WHISPER_NAMES.items() if name in config}
            values |= {"do_stable_layer_norm": True, "do_normalize": False}
        if family != "hubert":  # the other families' configs may carry this key, but their models ignore it
            values.pop("feat_proj_layer_norm", None)
        return cls(**values)

    @property
    def is_whisper(self) -> bool:
        return self.model_type == "whisper"

    @property
    def hop(self) -> int:
        """Samples from one frame to the next."""
        return math.prod(self.conv_stride)

    @property
    def field(self) -> int:
        """Samples that one frame sees."""
        return 1 + sum((kernel - 1) * math.prod(self.conv_stride[:i]) for i, kernel in enumerate(self.conv_kernel))

    def frame_count(self, samples: int) -> int:
        if self.is_whisper:
            return (max(samples, MEL_WINDOW) // MEL_HOP + 1) // 2
        return max(samples - self.field, 0) // self.hop + 1
