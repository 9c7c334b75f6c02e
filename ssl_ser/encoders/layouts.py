"""The forms of the operations that look across time. All take clips' frames end to end, with no padding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ssl_ser.data.packing import on_device, places_in_clips
from ssl_ser.encoders.fast.dropout import dropout
from ssl_ser.encoders.fourier import convolve_by_fft, filter_spectra

# cuDNN's attention is left out: it compiles a kernel for every new length.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_ALIGNMENT = 8


class GatedBias(NamedTuple):
    """WavLM adds gate[query, head] * table[head, query, key] to each attention score."""

    gate: Tensor
    table: Tensor  # as the layout's `position_bias` gives it


class Layout(ABC):
    lengths: np.ndarray
    longest: int  # no attention spans more frames than this
    packed = False

    def places(self, device: torch.device) -> Tensor:
        """Each frame's position in its own clip."""
        return on_device(places_in_clips(self.lengths), device)

    def position_bias(self, by_offset: Tensor) -> Tensor:
        """[heads, offsets from 1 - longest to longest - 1] -> [heads, query, key]"""
        return by_offset.unfold(1, self.longest, 1).flip(1).contiguous()

    @abstractmethod
    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """A centred grouped convolution over each clip. [frames, width] in and out."""

    @abstractmethod
    def attend(self, qkv: Tensor, bias: GatedBias | None, dropout: float) -> Tensor:
        """Attention within each clip. [frames, 3, heads, size] -> [frames, heads, size]"""


class SingleLayout(Layout):
    """One clip, whose length may be a symbol: the form that is exported."""

    def __init__(self, length: int) -> None:
        self.longest = length

    def places(self, device: torch.device) -> Tensor:
        return torch.arange(self.longest, device=device)

    def position_bias(self, by_offset: Tensor) -> Tensor:
        places = self.places(by_offset.device)  # `unfold` would fix the length
        return by_offset[:, places - places[:, None] + self.longest - 1]

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        padding, groups = weight.shape[2] // 2, x.shape[1] // weight.shape[1]
        return F.conv1d(x.T[None], weight, bias, padding=padding, groups=groups)[0, :, : self.longest].T

    def attend(self, qkv: Tensor, bias: GatedBias | None, dropout: float) -> Tensor:
        return _attend_in_blocks(qkv, bias, dropout, [_Block(1, self.longest, None)])


class PlainLayout(Layout):
    """Clip by clip: fastest on a CPU."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths, self.longest = np.array(lengths), max(lengths)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        clips = x.split(self.lengths.tolist())
        return torch.cat([SingleLayout(len(clip)).convolve(clip, weight, bias) for clip in clips])

    def attend(self, qkv: Tensor, bias: GatedBias | None, dropout: float) -> Tensor:
        return _attend_in_blocks(qkv, bias, dropout, [_Block(1, length, None) for length in self.lengths.tolist()])


class PackedLayout(Layout):
    """A few large kernels for the whole batch, in plain PyTorch: for any GPU."""

    packed = True

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths, self.device = np.array(lengths), device
        self.longest = _aligned(max(lengths))

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return convolve_by_fft(x, self.lengths, filter_spectra(weight), weight.shape[2]) + bias

    def attend(self, qkv: Tensor, bias: GatedBias | None, dropout: float) -> Tensor:
        blocks, gather, restore = self._grouping
        bias = bias and GatedBias(bias.gate.index_select(0, gather), bias.table)
        with sdpa_kernel(_BACKENDS):
            return _attend_in_blocks(qkv.index_select(0, gather), bias, dropout, blocks).index_select(0, restore)

    @cached_property
    def _grouping(self) -> tuple[list["_Block"], Tensor, Tensor]:
        """Attention alone is padded, in groups of clips within a factor of two in length."""
        starts = np.cumsum(self.lengths) - self.lengths
        octaves = np.log2(self.lengths.max() / self.lengths).astype(int)
        blocks, sources, real = [], [], []
        for octave in np.unique(octaves):
            members = np.flatnonzero(octaves == octave)
            lengths = self.lengths[members, None]
            steps = np.arange(_aligned(lengths.max()))
            sources.append((starts[members, None] + steps % lengths).ravel())
            real.append((steps < lengths).ravel())
            blocks.append(_Block(len(members), len(steps), on_device(steps < lengths, self.device)[:, None, None]))
        gather, kept = np.concatenate(sources), np.flatnonzero(np.concatenate(real))
        return blocks, on_device(gather, self.device), on_device(kept[np.argsort(gather[kept])], self.device)


class _Block(NamedTuple):
    clips: int
    length: int
    real_keys: Tensor | None  # [clips, 1, 1, length]; None where nothing is padded


def _attend_in_blocks(qkv: Tensor, bias: GatedBias | None, dropout: float, blocks: Sequence[_Block]) -> Tensor:
    sizes = [block.clips * block.length for block in blocks]
    tensors = [*qkv.unbind(1), *([bias.gate[..., None]] if bias else [])]
    outputs = []
    for block, *parts in zip(blocks, *(tensor.split(sizes) for tensor in tensors), strict=True):
        queries, keys, values, *gate = (part.unflatten(0, (block.clips, -1)).transpose(1, 2) for part in parts)
        mask = block.real_keys
        if bias is not None:
            scores = gate[0].to(qkv.dtype) * bias.table[:, : block.length, : block.length].to(qkv.dtype)
            mask = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
        attended = _attention(queries, keys, values, mask, dropout)
        outputs.append(attended.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)


def _attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, share: float) -> Tensor:
    if not share or q.device.type != "cpu":
        return F.scaled_dot_product_attention(q, k, v, mask, share)
    scores = (q * q.shape[3] ** -0.5 @ k.mT).float()  # with dropout, a CPU has no fused kernel anyway
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    return dropout(scores.softmax(3), share).to(v.dtype) @ v


def _aligned(count: int) -> int:
    return int(count + -count % _ALIGNMENT)
