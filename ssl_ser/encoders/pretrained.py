"""The default `--model.encoder`: a pretrained transformer."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Literal

import torch

from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.base import EncoderSource, TrainingAudio
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.encoders.scratch import random_encoder
from ssl_ser.encoders.weights import PRETRAINING_PARTS, EncoderFiles, assign_tensors
from ssl_ser.errors import require

_DROPOUTS = ("hidden_dropout", "attention_dropout", "activation_dropout", "feat_proj_dropout")


class PretrainedEncoder(EncoderSource):
    """Which encoder to load, and how much of it to tune.

    Args:
        checkpoint: A Hugging Face hub name, a transformers folder, or a finished run's folder.
        num_layers: Keep at most this many of the lowest layers. By default, all.
        tuned_layers: How many of the top layers to tune: 0 freezes the encoder, and `all` tunes everything above the
            convolutions.
        tune_convolutions: With `all`, tune the convolutions too.
        lora_rank: Above 0, train adapters of this rank in the tuned layers, instead of their weights.
        lora_alpha: Adapters are scaled by alpha / rank.
        dropout: Dropout in the tuned layers. By default, the checkpoint's own.
        activation_checkpointing: Save memory by computing each tuned layer again in the backward pass.
        from_scratch: Take only the checkpoint's shape, start from random weights, and train all of them. A folder
            with a config.json is enough.
    """

    checkpoint: str

    def __init__(
        self,
        checkpoint: str = "facebook/wav2vec2-base-960h",
        num_layers: int | None = None,
        tuned_layers: int | Literal["all"] = 0,
        tune_convolutions: bool = False,
        lora_rank: int = 0,
        lora_alpha: float = 16,
        dropout: float | None = None,
        activation_checkpointing: bool = False,
        from_scratch: bool = False,
    ) -> None:
        if from_scratch:
            require(not lora_rank, "LoRA adapts pretrained weights, so it cannot go with --model.encoder.from_scratch.")
            tuned_layers, tune_convolutions = "all", True
        require(num_layers is None or num_layers > 0, "--model.encoder.num_layers must be 1 or more.")
        require(tuned_layers == "all" or tuned_layers >= 0, "--model.encoder.tuned_layers must be 0 or more, or all.")
        require(lora_rank >= 0, "--model.encoder.lora_rank must be 0 or more.")
        require(dropout is None or 0 <= dropout < 1, "--model.encoder.dropout must be at least 0 and below 1.")
        require(
            not tune_convolutions or (tuned_layers == "all" and not lora_rank),
            "--model.encoder.tune_convolutions needs --model.encoder.tuned_layers all, and no LoRA.",
        )
        self.checkpoint, self.num_layers, self.dropout = checkpoint, num_layers, dropout
        self.tuned_layers: int | Literal["all"] = "all" if lora_rank and not tuned_layers else tuned_layers
        self.tune_convolutions, self.lora_rank, self.lora_alpha = tune_convolutions, lora_rank, lora_alpha
        self.activation_checkpointing, self.from_scratch = activation_checkpointing, from_scratch
        self.tuned = bool(self.tuned_layers)

    @property
    def earlier_runs(self) -> list[str]:
        return [] if self.from_scratch else [self.checkpoint]

    def check(self) -> None:
        self.architecture()

    def build(self, audio: TrainingAudio) -> SpeechEncoder:
        return self.load()

    def architecture(self) -> Architecture:
        """Needs only the small files, so a wrong name shows before any long download."""
        shape = EncoderFiles(self.checkpoint).architecture()
        if self.num_layers is not None and self.num_layers < shape.num_hidden_layers:
            shape = replace(shape, num_hidden_layers=self.num_layers, truncated=True)
        return shape if self.dropout is None else replace(shape, **dict.fromkeys(_DROPOUTS, self.dropout))  # type: ignore[arg-type]

    @cached_property
    def fingerprint(self) -> str:
        return self._frozen.fingerprints(self._frozen.state_count)[-1]

    @cached_property
    def _frozen(self) -> SpeechEncoder:
        if self.from_scratch:
            return random_encoder(self.architecture())
        with torch.device("meta"):
            encoder = SpeechEncoder(self.architecture())
        tensors = EncoderFiles(self.checkpoint).tensors()
        assign_tensors(encoder, tensors, f"Encoder '{self.checkpoint}'")
        encoder.pretraining_tensors = {
            k: v.float().clone() for k, v in tensors.items() if k.startswith(PRETRAINING_PARTS)
        }
        return encoder

    def load(self) -> SpeechEncoder:
        """The files are read once. Frozen weights are shared by all who load them, and the others are copies."""
        if not self.tuned_layers:
            return self._frozen
        views = {id(own): torch.nn.Parameter(own, requires_grad=False) for own in self._frozen.parameters()}
        encoder = deepcopy(self._frozen, dict(views))
        encoder.tune(self.tuned_layers, self.tune_convolutions, self.lora_rank, self.lora_alpha)
        for weight in views.values():
            if weight.requires_grad:
                weight.data = weight.detach().clone()
        encoder.activation_checkpointing = self.activation_checkpointing
        return encoder
