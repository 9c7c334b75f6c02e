"""The encoder of wav2vec2, HuBERT, WavLM and Whisper."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ssl_ser.data.packing import PackedBatch, fill
from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.base import Encoder, Frames, Masker, absorb
from ssl_ser.encoders.convolutions import Convolutions
from ssl_ser.encoders.fast.compiling import compiled, eagerly, worth_compiling
from ssl_ser.encoders.fast.flash import FlashLayout, flash_suits
from ssl_ser.encoders.layers import FeatureProjection, Transformer
from ssl_ser.encoders.layouts import Layout, PackedLayout, PlainLayout
from ssl_ser.encoders.lora import add_lora
from ssl_ser.encoders.whisper import MelConvolutions

_CPU_PIECE = 1024  # frames: enough for efficient matrix products, few enough to stay in the CPU's cache


class SpeechEncoder(Encoder):
    """Gives the frames of the transformer's input (state 0) and of each layer. It starts frozen; see `tune`."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.feature_extractor = MelConvolutions(shape) if shape.is_whisper else Convolutions(shape)
        self.feature_projection = nn.Identity() if shape.is_whisper else FeatureProjection(shape)
        self.encoder = Transformer(shape)
        self.width, self.state_count = shape.hidden_size, shape.num_hidden_layers + 1
        self.frozen_states = self.state_count
        self.activation_checkpointing = self.compiled = False
        self.packed: bool | None = None  # None: packed on CUDA, plain elsewhere
        self.pretraining_tensors: dict[str, Tensor] = {}  # what its checkpoint has of a quantiser and a mask embedding
        self.masked_spec_embed: Tensor | None = None
        self.requires_grad_(False).eval()

    def tune(
        self, layers: int | Literal["all"], convolutions: bool = False, lora_rank: int = 0, lora_alpha: float = 16
    ) -> None:
        """Unfreeze the top `layers`, or give them LoRA adapters. `all` without LoRA also tunes what lies below them."""
        depth = len(self.encoder.layers)
        count = depth if layers == "all" else min(layers, depth)
        self.frozen_states = self.state_count - count
        for state in range(self.frozen_states, self.state_count):
            if lora_rank:
                add_lora(self.encoder.layers[state - 1], lora_rank, lora_alpha)
            else:
                self._parts(state).requires_grad_(True)
        if layers == "all" and not lora_rank:
            self.frozen_states = 0
            self._parts(0).requires_grad_(True)
            self.feature_extractor.requires_grad_(convolutions)
            self.frozen_stem = not convolutions

    def choose_compiling(
        self, wanted: bool | None, device: torch.device, seconds: float, training: bool = False
    ) -> None:
        """Unless told, compile if so many `seconds` of audio would repay it. Training skips the cached layers."""
        passes = 3 * (self.state_count - max(self.frozen_states, 1)) if training else self.state_count - 1
        self.compiled = worth_compiling(self.shape, device, seconds, passes) if wanted is None else wanted

    def mask_embedding(self) -> Tensor:
        """What stands in for a hidden frame: the learned vector, else the checkpoint's, else zeros."""
        known = self.masked_spec_embed
        if known is None:
            known = self.pretraining_tensors.get("masked_spec_embed", torch.zeros(self.width))
        return known.to(next(self.encoder.parameters()).device, non_blocking=True)

    def learn_mask_embedding(self) -> None:
        self.masked_spec_embed = nn.Parameter(self.mask_embedding().detach().clone())

    def train(self, mode: bool = True) -> Self:
        """Frozen parts never use dropout, so they compute what the cache holds."""
        super().train(mode and self.frozen_states == 0)
        self.encoder.layers[max(self.frozen_states - 1, 0) :].train(mode)
        self.training = mode
        return self

    def settings(self) -> dict[str, Any]:
        return asdict(self.shape)

    def stem(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        """The frames before `feature_projection`."""
        lengths = [self.shape.frame_count(samples) for samples in audio.lengths]
        return self.feature_extractor(audio, self._is_packed(audio.samples)), lengths

    def states(self, x: Tensor, lengths: list[int], first: int, stop: int) -> Frames:
        return self.continue_from(x if first else self.feature_projection(x), lengths, first, stop)

    def masked(self, audio: PackedBatch, hide: Masker) -> Frames:
        x, lengths = self.stem(audio)
        return self.continue_from(hide(self.feature_projection(x), lengths, self.mask_embedding()), lengths, 0)

    def divide(self, audio: PackedBatch, state_count: int) -> tuple[Frames, Sequence[Tensor]]:
        """Each state follows from the one below it."""
        frames, stems = super().divide(audio, state_count)
        return frames, frames.states[-1].split(frames.lengths) if state_count else stems

    def continue_from(self, x: Tensor, lengths: list[int], first: int, stop: int | None = None) -> Frames:
        """States `first` to `stop`, given the frames just below them. Below state 0 lie the projected frames."""
        states = range(first, self.state_count if stop is None else stop)
        if self._is_packed(x):
            layout = FlashLayout if flash_suits(self.shape, x) else PackedLayout
            return Frames(self.run_states(x, layout(lengths, x.device), states), lengths)
        pieces = list(fill(lengths, int, _CPU_PIECE))
        inputs = x.split([sum(piece) for piece in pieces])
        outputs = [self.run_states(own, PlainLayout(piece), states) for own, piece in zip(inputs, pieces, strict=True)]
        return Frames([torch.cat(parts) for parts in zip(*outputs, strict=True)], lengths)

    def fingerprints(self, state_count: int) -> list[str]:
        neutral = ("num_hidden_layers", "truncated")
        settings = {k: v for k, v in self.settings().items() if k not in neutral and not k.endswith("dropout")}
        running = hashlib.sha256(repr(settings).encode())
        digests = []
        for part in (self.feature_extractor, *map(self._parts, range(state_count))):
            absorb(running, part.state_dict().values())
            digests.append(running.hexdigest()[:24])
        return digests

    def run_states(self, x: Tensor, layout: Layout, states: Sequence[int]) -> list[Tensor]:
        transformer, outputs = self.encoder, []
        positions, frozen = transformer.positions(layout), self.frozen_states == self.state_count
        for state in states:
            learning = state >= self.frozen_states and torch.is_grad_enabled()
            run = compiled if self.compiled and (learning or frozen) else eagerly  # validation would not repay it
            if state == 0:
                x = transformer.embed(x, layout)
            elif self.activation_checkpointing and learning:
                x = checkpoint(transformer.layers[state - 1], x, layout, positions, run, use_reentrant=False)
            else:
                x = transformer.layers[state - 1](x, layout, positions, run)
            outputs.append(transformer.layer_norm(x) if self._closes(state) else x)
        return outputs

    def _parts(self, state: int) -> nn.ModuleList:
        """The modules between the state or stem below and this one."""
        transformer = self.encoder
        if state == 0:
            parts = [self.feature_projection, transformer.pos_conv_embed]
            return nn.ModuleList(parts if transformer.pre_norm else [*parts, transformer.layer_norm])
        layer = transformer.layers[state - 1]
        return nn.ModuleList([layer, transformer.layer_norm] if self._closes(state) else [layer])

    def _closes(self, state: int) -> bool:
        return self.encoder.pre_norm and state == self.state_count - 1

    def _is_packed(self, x: Tensor) -> bool:
        return x.is_cuda if self.packed is None else self.packed
