"""The geometry of the report's line charts and scatter plots. The template draws them as SVG."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Point = tuple[float, float]
WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 340, 250, 44, 36, 12
_MOST_POINTS = 400
# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#8c8c00", "#666666")


@dataclass
class Series:
    name: str
    colour: str
    points: list[Point]  # in pixels


@dataclass
class Chart:
    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(series: Mapping[str, Sequence[Point]], bounds: Sequence[Point] = ()) -> Chart:
    """`bounds` are further points that the axes must reach."""
    everything = np.array([point for points in (*series.values(), bounds) for point in points], float)
    low, high = everything.min(0), everything.max(0)
    low, high = low - 0.5 * (low == high), high + 0.5 * (low == high)
    origin, size = np.array([LEFT, HEIGHT - BOTTOM]), np.array([WIDTH - LEFT - MARGIN, BOTTOM + MARGIN - HEIGHT])

    def pixels(points: Sequence[Point] | np.ndarray) -> list[Point]:
        return [(x, y) for x, y in (origin + (np.array(points) - low) / (high - low) * size).round(1).tolist()]

    def ticks(axis: int) -> list[tuple[float, str]]:
        values = _round_values(low[axis], high[axis])
        return [(pixels([(value, value)])[0][axis], f"{value:g}") for value in values]

    drawn = [
        Series(name, _colour(index), pixels(points[:: -(-len(points) // _MOST_POINTS)]))
        for index, (name, points) in enumerate(series.items())
    ]
    return Chart(drawn, ticks(0), ticks(1))


def _round_values(low: float, high: float) -> list[float]:
    power = 10 ** np.floor(np.log10((high - low) / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if (high - low) / (factor * power) <= 5.001)
    return [round(float(n * step), 12) + 0 for n in np.arange(np.ceil(low / step), np.floor(high / step + 1e-9) + 1)]


def _colour(index: int) -> str:
    if index < len(_COLOURS):
        return _COLOURS[index]
    shade = colorsys.hls_to_rgb(index * 0.382 % 1, 0.35 + 0.12 * (index % 3), 0.7)
    return "#" + "".join(f"{round(255 * part):02x}" for part in shade)
