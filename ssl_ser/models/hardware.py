"""Which device and precision to use when the user does not say."""

import os
from contextlib import AbstractContextManager

import torch

from ssl_ser.errors import InputError, require

_DTYPES = {"32": torch.float32, "bf16": torch.bfloat16, "16": torch.float16}


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Device '{name}' is not available here. Use auto or cpu.") from error


def choose_precision(name: str | int | None, device_type: str) -> str:
    """`32`, `bf16` or `16`. Lightning's names, such as `bf16-mixed`, are understood."""
    if name not in (None, "auto"):
        short = str(name).removesuffix("-mixed").replace("32-true", "32")
        require(short in _DTYPES, f"Precision '{name}' is not supported. Use 32, bf16-mixed or 16-mixed.")
        return short
    if device_type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "16"
    return "bf16" if device_type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32"


def limit_kernel_caches() -> None:
    """On a CPU, torch keeps kernels for a thousand shapes, and each window has new ones. Call before the first."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "32")


def autocast(device: torch.device, precision: str) -> AbstractContextManager[object]:
    return torch.autocast(device.type, _DTYPES[precision], enabled=precision != "32")
