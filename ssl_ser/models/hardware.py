"""Choosing a device and a precision, and keeping the device busy."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from ssl_ser.errors import InputError, require

DTYPES = {"32": torch.float32, "bf16": torch.bfloat16, "16": torch.float16, "int8": torch.int8}
_HALF = ("bf16", "16")
_MALLOC_OPTIONS = {-1: 2**29, -3: 2**25}  # the free memory to keep, and the largest block to serve from it


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Device '{name}' is not available here. Use auto or cpu.") from error


def scoring_precision(name: str | int, device_type: str) -> str:
    """As `choose_precision`, or `int8`."""
    if name != "int8":
        return choose_precision(name, device_type, others=", or int8 on a CPU")
    require(
        device_type == "cpu" and platform.machine().lower() in ("x86_64", "amd64"),
        "int8 scoring runs on x86 CPUs. Add --device cpu, or elsewhere use `lightning export --int8`.",
    )
    return name


def choose_precision(name: str | int | None, device_type: str, others: str = "") -> str:
    """`32`, `bf16` or `16`. Lightning's names, such as `bf16-mixed`, are understood."""
    if name not in (None, "auto"):
        short = str(name).removesuffix("-mixed").replace("32-true", "32")
        require(
            short in ("32", *_HALF), f"Precision '{name}' is not supported. Use 32, bf16-mixed or 16-mixed{others}."
        )
        return short
    if device_type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "16"
    return "bf16" if device_type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32"


def limit_kernel_caches() -> None:
    """On a CPU, torch keeps kernels for a thousand shapes, and each window has new ones. Call before the first."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "32")


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again takes a tenth of a CPU's time."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def autocast(device: torch.device, precision: str) -> AbstractContextManager[object]:
    return torch.autocast(device.type, DTYPES[precision] if precision in _HALF else None, precision in _HALF)


class Arriving:
    """Tensors on their way to the host. Reading them waits only for the work that a GPU was given before them."""

    def __init__(self, *tensors: Tensor) -> None:
        self._copies = [own.detach().to("cpu", non_blocking=own.is_cuda) for own in tensors]
        self._done = torch.cuda.current_stream(tensors[0].device).record_event() if tensors[0].is_cuda else None

    def ready(self) -> bool:
        return self._done is None or self._done.query()

    def result(self) -> list[Tensor]:
        if self._done is not None:
            self._done.synchronize()
        return self._copies
