"""An encoder rearranged once for scoring below fp32. Autocast alone would convert each weight again in every batch."""

from copy import deepcopy
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.encoders.convolutions import ConvLayer
from ssl_ser.encoders.fast.integers import IntegerLinear
from ssl_ser.encoders.fourier import convolve_by_fft, filter_spectra
from ssl_ser.encoders.layers import Attention, FeedForward, PositionConvolution, Transformer
from ssl_ser.encoders.layouts import Layout

Module = TypeVar("Module", bound=nn.Module)


@torch.no_grad()
def scoring_form(encoder: Module, dtype: torch.dtype) -> Module:
    """A copy whose large products are in `dtype`: bfloat16 or float16 under autocast, or int8 on a CPU."""
    encoder = deepcopy(encoder, {id(own): own for own in (*encoder.parameters(), *encoder.buffers())})

    def linear(weight: Tensor, bias: Tensor) -> nn.Module:
        return IntegerLinear(weight, bias) if dtype == torch.int8 else _HalfLinear(weight.to(dtype), bias.to(dtype))

    for part in list(encoder.modules()):
        if isinstance(part, Attention):
            part.joined = linear(*part.joined_weights())
            part.add_module("out_proj", linear(part.out_proj.weight, part.out_proj.bias))
        elif isinstance(part, FeedForward):
            for name in ("intermediate_dense", "output_dense"):
                part.add_module(name, linear(*part.get_submodule(name).parameters()))
        elif isinstance(part, Transformer) and isinstance(part.pos_conv_embed, PositionConvolution):
            part.add_module("pos_conv_embed", _FixedPositions(part.pos_conv_embed))
        elif isinstance(part, ConvLayer) and part.conv.in_channels > 1:
            conv = part.conv
            if dtype == torch.int8:
                part.product = IntegerLinear(conv.weight.mT.flatten(1), conv.bias, conv.kernel_size[0], conv.stride[0])
            else:
                conv.weight = nn.Parameter(conv.weight.to(dtype).mT.contiguous().mT, requires_grad=False)
    return encoder


class _HalfLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = (nn.Parameter(own, requires_grad=False) for own in (weight, bias))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _FixedPositions(nn.Module):
    """With the filters transformed only once, the FFT is the fastest form on a CPU too."""

    def __init__(self, original: PositionConvolution) -> None:
        super().__init__()
        weight = original.filters()
        self.taps, self.spectra, self.bias = weight.shape[2], filter_spectra(weight), original.conv["bias"]

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        return F.gelu(convolve_by_fft(x, layout.lengths, self.spectra, self.taps) + self.bias)
