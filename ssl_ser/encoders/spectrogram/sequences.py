"""Operations across time on clips that lie end to end. None of them lets a clip see its neighbours."""

import numpy as np
import torch
from torch import Tensor, nn

from ssl_ser.data.packing import on_device, places_in_clips


def windows(x: Tensor, lengths: list[int], size: int, stride: int) -> tuple[Tensor, list[int]]:
    """[windows of all clips, size, channels], and each clip's count. A clip's last frame repeats beyond its end."""
    ends, counts = np.cumsum(lengths), [-(-length // stride) for length in lengths]
    firsts = np.repeat(ends - lengths, counts) + stride * places_in_clips(counts)
    rows = np.minimum(firsts[:, None] + np.arange(size), np.repeat(ends - 1, counts)[:, None])
    return _take(x, rows), counts


def recur(network: nn.RNNBase, x: Tensor, lengths: list[int], backwards: bool = False) -> Tensor:
    """A one-way network's output at every frame.

    Clips are padded after the last frame that the network reads, where padding changes nothing. On a CPU that is
    three times as fast as torch's packed sequences.
    """
    starts, sizes, places = np.cumsum(lengths) - lengths, np.array(lengths), places_in_clips(lengths)
    order = np.minimum(np.arange(sizes.max())[:, None], sizes - 1)  # [steps, clips]
    if backwards:
        order, places = sizes - 1 - order, np.repeat(sizes - 1, sizes) - places
    with torch.autocast(x.device.type, enabled=False):  # rounding would add up from step to step
        output = network(_take(x.float(), starts + order))[0]
    return _take(output.flatten(0, 1), places * len(sizes) + owners(lengths))


def last_frames(x: Tensor, lengths: list[int]) -> Tensor:
    return _take(x, np.cumsum(lengths) - 1)


def spread_over_frames(vectors: Tensor, lengths: list[int]) -> Tensor:
    """Each clip's vector, once for each of its frames."""
    return _take(vectors, owners(lengths))


def weighted_means(x: Tensor, lengths: list[int], scores: Tensor | None = None) -> Tensor:
    """[clips, channels]. Frames count equally, or by the softmax of their `scores` within the clip."""
    member = on_device(owners(lengths), x.device) == torch.arange(len(lengths), device=x.device)[:, None]
    with torch.autocast(x.device.type, enabled=False):
        return torch.where(member, 0.0 if scores is None else scores.float(), -torch.inf).softmax(1) @ x.float()


def owners(lengths: list[int]) -> np.ndarray:
    return np.repeat(np.arange(len(lengths)), lengths)


def _take(x: Tensor, rows: np.ndarray) -> Tensor:
    return x.index_select(0, on_device(rows.ravel(), x.device)).unflatten(0, rows.shape)
