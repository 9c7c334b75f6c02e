"""The packed layout with attention in one kernel: no padding, no copies, and no matrix of WavLM's bias."""

import logging
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssl_ser.data.packing import on_device, places_in_clips
from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.layouts import GatedBias, PackedLayout, PlainLayout

log = logging.getLogger(__name__)

BLOCK = 64
LAUNCH = {"num_warps": 4, "num_stages": 2}
_LEAST_FRAMES = 1501  # more than one clip can have, so that scoring one never waits for Triton to start
_TOLERANCE = 0.03  # relative; rounding to bfloat16 gives about 0.005


class FlashLayout(PackedLayout):
    def position_bias(self, by_offset: Tensor) -> Tensor:
        return by_offset.float().contiguous()

    def attend(self, qkv: Tensor, bias: GatedBias | None, dropout: float) -> Tensor:
        gate, table = (bias.gate.float().contiguous(), bias.table) if bias else (None, None)
        return _Attention.apply(qkv.contiguous(), gate, table, self._tiles, self.longest, dropout)

    @cached_property
    def _tiles(self) -> Tensor:
        counts = -(-self.lengths // BLOCK)
        starts, lengths = (np.repeat(own, counts) for own in (np.cumsum(self.lengths) - self.lengths, self.lengths))
        tiles = np.stack([starts, lengths, places_in_clips(counts) * BLOCK], 1)
        return on_device(tiles[np.argsort(-lengths, kind="stable")].astype(np.int32), self.device)  # slow ones first


def flash_suits(shape: Architecture, x: Tensor) -> bool:
    """In half precision, on an Ampere GPU or later. Its atomic additions are not deterministic."""
    if not (x.is_cuda and len(x) >= _LEAST_FRAMES and torch.is_autocast_enabled("cuda")):
        return False
    if torch.are_deterministic_algorithms_enabled() or torch.cuda.get_device_capability(x.device) < (8, 0):
        return False
    heads, gated = shape.num_attention_heads, shape.model_type == "wavlm"
    size = shape.hidden_size // heads
    return size in (16, 32, 64) and _works(x.device, torch.get_autocast_dtype("cuda"), heads, size, gated)


@cache
def _works(device: torch.device, dtype: torch.dtype, heads: int, size: int, gated: bool) -> bool:
    """Triton makes the kernel anew for each GPU, so it is trusted only once it has matched the plain form there."""
    try:
        problem = (
            "" if (error := disagreement(device, dtype, heads, size, gated)) < _TOLERANCE else f"error {error:.2g}"
        )
    except Exception as failure:  # Triton is absent, has no C compiler, or does not support this GPU
        problem = f"{type(failure).__name__}: {failure}".splitlines()[0]
    if problem:
        log.warning(f"The fast attention kernel does not work here ({problem}), so PyTorch's is used.")
    return not problem


def disagreement(
    device: torch.device,
    dtype: torch.dtype,
    heads: int,
    size: int,
    gated: bool,
    lengths: Sequence[int] = (70, 1, 130),
) -> float:
    """The largest relative error, against the plain form in fp32, of the output and of each gradient."""
    random, frames, flash = torch.Generator().manual_seed(0), sum(lengths), FlashLayout(lengths, device)
    plain = PlainLayout(lengths)
    plain.longest = flash.longest
    shapes = [(frames, heads, size), (frames, 3, heads, size), (frames, heads), (heads, 2 * flash.longest - 1)]
    found = []
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        direction, *values = (torch.randn(own, generator=random).to(dtype).float() for own in shapes[: 2 + 2 * gated])
        for layout, place, precision in ((plain, torch.device("cpu"), torch.float32), (flash, device, dtype)):
            qkv, *bias = inputs = [own.to(place, copy=True).requires_grad_() for own in values]
            y = layout.attend(qkv.to(precision), GatedBias(bias[0], layout.position_bias(bias[1])) if bias else None, 0)
            found.append([y.detach(), *torch.autograd.grad(y, inputs, direction.to(y))])
    errors = [(own.cpu() - exact).norm() / exact.norm() for exact, own in zip(*found, strict=True)]
    return torch.stack(errors).max().item()


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, gate: Tensor | None, table: Tensor | None, tiles: Tensor, longest: int, dropout: float
    ) -> Tensor:
        from ssl_ser.encoders.fast import attention_kernels

        frames, _, heads, size = qkv.shape
        out, log_sums = qkv.new_empty(frames, heads, size), qkv.new_empty(frames, heads, dtype=torch.float32)
        seed = torch.randint(2**31, (1,), device=qkv.device) if dropout else None
        ctx.grid = (len(tiles), heads)
        ctx.settings = {"longest": longest, "HEADS": heads, "SIZE": size, "BLOCK": BLOCK, **LAUNCH}
        ctx.settings |= {"GATED": gate is not None, "DROPOUT": float(dropout)}
        with torch.cuda.device_of(qkv):  # Triton launches on the current device
            attention_kernels.forward[ctx.grid](qkv, gate, table, tiles, seed, out, log_sums, **ctx.settings)
        ctx.save_for_backward(qkv, gate, table, tiles, seed, out, log_sums)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from ssl_ser.encoders.fast import attention_kernels

        *shared, out, log_sums = ctx.saved_tensors
        qkv, gate, table = shared[:3]
        d_gate, d_table = (None, None) if gate is None else (torch.empty_like(gate), torch.zeros_like(table))
        d_qkv = torch.empty_like(qkv)
        both = (log_sums, d_out.contiguous(), torch.empty_like(log_sums), d_qkv)
        attention_kernels.backward_queries[ctx.grid](*shared, out, *both, d_gate, d_table, **ctx.settings)
        attention_kernels.backward_keys[ctx.grid](*shared, *both, **ctx.settings)
        return d_qkv, d_gate, d_table, None, None, None
