"""Matrix products in 8-bit integers, with no calibration data.

Speech encoders have a few channels and frames that are far larger than the rest, and one scale for all would round the
rest away. So channels are first mixed by a rotation, which the weights undo, and each frame gets its own scale.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

_LARGEST_WEIGHT = 64  # beyond this, processors without VNNI overflow their 16-bit sums of two products
_ROTATED = 32  # channels mixed at a time
_ZERO = 128
_TINY = 1e-30
_POINTWISE = [1, 1], [0, 0], [1, 1], 1  # stride, padding, dilation and groups


class IntegerWeight(NamedTuple):
    values: Tensor  # [outputs, inputs], int8
    scales: Tensor  # [outputs]
    rotation: Tensor  # for each block of the inputs; it is symmetric


def integer_weight(weight: Tensor, block: int) -> IntegerWeight:
    """`block` is a power of two that divides the inputs."""
    rotation = torch.ones(1, 1)
    while len(rotation) < block:  # Hadamard's matrix
        rotation = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), rotation) / math.sqrt(2)
    weight = (weight.reshape(-1, block) @ rotation).view(weight.shape)
    scales = _peaks(weight) / _LARGEST_WEIGHT
    return IntegerWeight(weight.div_(scales).round_().to(torch.int8), scales[:, 0], rotation)


class IntegerLinear(nn.Module):
    """A linear layer on each frame; with several `taps`, a convolution whose weight is [outputs, taps * channels]."""

    def __init__(self, weight: Tensor, bias: Tensor | None, taps: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.taps, self.stride = taps, stride
        values, self.scales, self.rotation = integer_weight(weight, math.gcd(weight.shape[1] // taps, _ROTATED))
        self.packed = torch.ops.onednn.qconv_prepack(values[..., None, None], self.scales, 1.0, 0, *_POINTWISE, None)
        self.zeros, self.bias = torch.zeros(len(weight), dtype=torch.long), bias
        self.shifts = -_ZERO * values.sum(1) * self.scales  # what the integers' zero adds to each output
        self.offsets = torch.full(weight.shape[1:], _ZERO + 0.5)  # the cast to integers rounds down

    def forward(self, x: Tensor) -> Tensor:
        blocks = x.reshape(-1, len(self.rotation))  # for so narrow a product, oneDNN is faster than `@`
        x = torch.ops.mkldnn._linear_pointwise(blocks, self.rotation, None, "none", [], "").view(x.shape)
        steps = _peaks(x).unfold(0, self.taps, self.stride).amax(2) / 127
        rows = x.flatten().unfold(0, self.taps * x.shape[1], self.stride * x.shape[1])
        scaled = rows if self.taps == self.stride else rows.new_empty(rows.shape)  # windows may overlap
        torch.addcmul(self.offsets, rows, 1 / steps, out=scaled)
        integers = torch.from_numpy(scaled.numpy().astype("uint8"))  # five times as fast as torch's cast
        # As a 1 x 1 convolution, since oneDNN's matrix product rearranges the weights in every call.
        image, weights = integers[None, None].permute(0, 3, 1, 2), (self.packed, self.scales, self.zeros, self.shifts)
        y = torch.ops.onednn.qconv_pointwise(
            image, 1.0, 0, *weights, *_POINTWISE, 1.0, 0, torch.float32, "none", [], ""
        )
        y = y[0, :, 0].T
        return y.mul_(steps) if self.bias is None else torch.addcmul(self.bias, y, steps, out=y)


def _peaks(x: Tensor) -> Tensor:
    return torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True)).clamp_(min=_TINY)
