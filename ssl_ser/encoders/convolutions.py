"""The convolutions that turn a waveform into frames. Tensors are [time, channels], the fastest layout."""

from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.data.packing import PackedBatch, on_device, places_in_clips
from ssl_ser.encoders.architecture import Architecture

_EPSILON = 1e-7  # of the waveform's norm
_ROW_MULTIPLE = 256  # frames; few distinct row lengths mean few cuDNN plans
_CPU_CHUNK = 128  # frames, whose first layer fills 16 MB: it stays in the cache, and the allocator reuses it


class ConvLayer(nn.Module):
    def __init__(self, shape: Architecture, index: int) -> None:
        super().__init__()
        inputs, outputs = (1, *shape.conv_dim)[index : index + 2]
        self.conv = nn.Conv1d(inputs, outputs, shape.conv_kernel[index], shape.conv_stride[index], bias=shape.conv_bias)
        self.layer_norm: nn.LayerNorm | nn.GroupNorm | None = None
        if shape.feat_extract_norm == "layer":
            self.layer_norm = nn.LayerNorm(outputs)
        elif index == 0:
            self.layer_norm = nn.GroupNorm(outputs, outputs)
        self.product: nn.Module | None = None  # stands in for the convolution, in the scoring form

    def forward(self, x: Tensor) -> Tensor:
        """Every layer but a group-normed one, which looks across time. The first takes the wave's `windows`."""
        conv = self.conv
        if self.product is not None:
            x = self.product(x)
        elif conv.in_channels == 1:
            x = F.linear(x, conv.weight[:, 0], conv.bias)
        else:
            image = x[None, None].permute(0, 3, 1, 2)
            x = F.conv2d(image, conv.weight[:, :, None], conv.bias, (1, conv.stride[0]))[0, :, 0].T
        return F.gelu(x if self.layer_norm is None else self.layer_norm(x))

    def windows(self, wave: Tensor) -> Tensor:
        return wave.unfold(0, self.conv.kernel_size[0], self.conv.stride[0])

    def normed_filters(self, covariance: Tensor) -> Tensor:
        """Fold GroupNorm into the filters: [..., kernel, kernel] of a clip's windows -> [..., kernel, channels].

        The convolution is linear, so each channel's variance follows from the windows' covariance, and the largest
        tensor of the encoder need not be read again. Double precision, because high-pass filters cancel most of it.
        """
        assert self.layer_norm is not None
        filters = self.conv.weight[:, 0].T
        exact = filters.to(covariance.dtype)
        variance = ((covariance @ exact) * exact).sum(-2, keepdim=True).float().clamp(min=0)
        return filters * self.layer_norm.weight * (variance + self.layer_norm.eps).rsqrt()


class Convolutions(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.conv_layers = nn.ModuleList(ConvLayer(shape, index) for index in range(len(shape.conv_dim)))

    @property
    def first(self) -> ConvLayer:
        layer = self.conv_layers[0]
        assert isinstance(layer, ConvLayer)
        return layer

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        super().requires_grad_(requires_grad)
        if isinstance(self.first.layer_norm, nn.GroupNorm) and self.first.conv.bias is not None:
            self.first.conv.bias.requires_grad_(False)  # the norm removes it, and DDP wants no idle parameter
        return self

    def forward(self, audio: PackedBatch, packed: bool) -> Tensor:
        """-> [frames of all clips, channels]"""
        if packed:
            return self._packed(audio)
        return torch.cat([chunk for wave in audio.waveforms() for chunk in self._in_chunks(wave)])

    def one_clip(self, wave: Tensor) -> Tensor:
        """As `forward`, for export: the length may be a symbol, and is at least one frame's."""
        if self.shape.do_normalize:  # runtimes sum a whole clip's samples too coarsely in single precision
            centred = wave.double() - wave.double().mean()
            wave = (centred / (centred.square().mean() + _EPSILON).sqrt()).float()
        windows, first = self._first_layer(wave)
        return self._rest(first(windows))

    def _in_chunks(self, wave: Tensor) -> Iterator[Tensor]:
        shape = self.shape
        if shape.do_normalize and len(wave):
            wave = F.layer_norm(wave, wave.shape, eps=_EPSILON)
        windows, first = self._first_layer(F.pad(wave, (0, max(0, shape.field - len(wave)))))
        stride = shape.conv_stride[0]
        per_frame, seen = shape.hop // stride, (shape.field - shape.conv_kernel[0]) // stride + 1
        count = shape.frame_count(len(wave))
        size = -(-count // -(-count // _CPU_CHUNK))
        for frame in range(0, count, size):
            yield self._rest(first(windows[frame * per_frame : (frame + size - 1) * per_frame + seen]))

    def _first_layer(self, wave: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """A clip's windows, and the first layer as a function of any of them."""
        if not isinstance(norm := self.first.layer_norm, nn.GroupNorm):
            return self.first.windows(wave), self.first
        with torch.autocast(wave.device.type, enabled=False):
            windows = self.first.windows(wave if wave.is_mps else wave.double())
            windows = windows - windows.mean(0)
            filters = self.first.normed_filters(windows.T @ windows / windows.shape[0])
        return windows.float(), lambda some: F.gelu(torch.addmm(norm.bias, some, filters))

    def _packed(self, audio: PackedBatch) -> Tensor:
        """One row in which each clip starts on a frame boundary, so that none of its frames sees a neighbour."""
        shape, lengths = self.shape, np.maximum(audio.lengths, self.shape.field)
        spans = -(-lengths // shape.hop)
        spans[-1] += -(-shape.field // shape.hop)
        spans[-1] += -spans.sum() % _ROW_MULTIPLE
        owner, place = np.repeat(np.arange(len(lengths)), spans), places_in_clips(spans)
        row = self._row(audio, owner, place)
        if isinstance(self.first.layer_norm, nn.GroupNorm):
            x = self._packed_group_norm(row, owner, place, lengths)
        else:
            x = self.first(self.first.windows(row))
        counts = np.array([shape.frame_count(length) for length in lengths])
        return self._rest(x).index_select(0, on_device(np.flatnonzero(place < counts[owner]), row.device))

    def _row(self, audio: PackedBatch, owner: np.ndarray, place: np.ndarray) -> Tensor:
        """The normalised clips, with zeros after each, in as many kernels for a thousand clips as for one."""
        hop, device, lengths = self.shape.hop, audio.samples.device, np.array(audio.lengths)
        first, remaining = (np.cumsum(lengths) - lengths)[owner] + place * hop, lengths[owner] - place * hop
        clip, starts, left = on_device(np.stack([owner, first, remaining]), device)
        steps = torch.arange(hop, device=device)
        inside = steps < left[:, None]
        row = F.pad(audio.samples, (1, 0))[(starts[:, None] + steps + 1) * inside]
        if self.shape.do_normalize:
            counts = on_device(lengths.clip(min=1), device)[:, None]
            row = (row - _clip_means(row.sum(1, keepdim=True), clip, counts)[clip]) * inside
            row = row * (_clip_means(row.square().sum(1, keepdim=True), clip, counts) + _EPSILON).rsqrt()[clip]
        return row.flatten()

    def _packed_group_norm(self, row: Tensor, owner: np.ndarray, place: np.ndarray, lengths: np.ndarray) -> Tensor:
        """`owner` and `place` give each frame's clip, and its position in that clip."""
        first, kernel, stride = self.first, self.shape.conv_kernel[0], self.shape.conv_stride[0]
        assert first.layer_norm is not None
        per_frame, window_counts = self.shape.hop // stride, (lengths - kernel) // stride + 1
        clip = on_device(owner, row.device)
        remaining = on_device(window_counts[owner] - place * per_frame, row.device)
        inside = (torch.arange(per_frame, device=row.device) < remaining[:, None])[..., None]
        counts = on_device(window_counts, row.device)[:, None, None]
        with torch.autocast(row.device.type, enabled=False):
            windows = first.windows(F.pad(row.double(), (0, kernel)))[: len(owner) * per_frame]
            windows = windows.unflatten(0, (len(owner), per_frame))
            windows = (windows - _clip_means((windows * inside).sum(1, keepdim=True), clip, counts)[clip]) * inside
            filters = first.normed_filters(_clip_means(windows.mT @ windows, clip, counts))
        # The bias joins the product as one more tap, and the taps are padded to a size that tensor cores take.
        filters = torch.cat([filters, first.layer_norm.bias.expand(len(filters), 1, -1)], 1)
        spare = -(kernel + 1) % 8
        windows = F.pad(windows.float(), (0, 1 + spare), value=1.0)
        return F.gelu(windows @ F.pad(filters, (0, 0, 0, spare))[clip]).flatten(0, 1)

    def _rest(self, x: Tensor) -> Tensor:
        for layer in self.conv_layers[1:]:
            x = layer(x)
        return x


def _clip_means(sums: Tensor, clip: Tensor, counts: Tensor) -> Tensor:
    """From each frame's sum. In double precision, so that the order of a GPU's additions does not show."""
    totals = sums.new_zeros(len(counts), *sums.shape[1:], dtype=torch.float64).index_add_(0, clip, sums.double())
    return (totals / counts).to(sums.dtype)
