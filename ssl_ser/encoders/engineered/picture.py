"""Learned bases as a PNG. The format is three chunks, which is not worth a plotting library."""

import math
import struct
import zlib

import torch
import torch.nn.functional as F
from torch import Tensor

_SHOWN, _COLUMNS, _TILE_PIXELS, _GAP = 96, 12, 80, 4
_MARGIN_GREY = 0.25


def draw_bases(bases: Tensor) -> bytes:
    """The first of `bases` [units, time, frequency]: time runs right and frequency up, and red is above the mean."""
    tiles = bases[:_SHOWN].mT.flip(1)
    tiles = tiles / tiles.abs().amax((1, 2), keepdim=True).clamp(min=1e-12)
    colours = 1 - torch.stack([(-tiles).relu(), 0.8 * tiles.abs(), tiles.relu()], 1)
    colours = F.interpolate(colours, scale_factor=max(1, round(_TILE_PIXELS / tiles.shape[1])))
    rows = math.ceil(len(tiles) / _COLUMNS)
    colours = F.pad(colours, (0, _GAP, 0, _GAP, 0, 0, 0, rows * _COLUMNS - len(tiles)), value=_MARGIN_GREY)
    sheet = colours.unflatten(0, (rows, _COLUMNS)).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2)
    return _png((255 * F.pad(sheet, (0, 0, _GAP, 0, _GAP, 0), value=_MARGIN_GREY)).round().byte())


def _png(pixels: Tensor) -> bytes:
    """Of [height, width, 3] bytes."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)  # 8 bits each of RGB
    lines = F.pad(pixels.flatten(1), (1, 0)).numpy().tobytes()  # each starts with 0, for no filter
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
