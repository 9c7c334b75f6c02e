"""A recording's windows as a picture: one SVG file with no scripts."""

import colorsys
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ssl_ser.errors import require
from ssl_ser.inference.recordings import Window
from ssl_ser.inference.rendering import render
from ssl_ser.inference.summary import by_channel
from ssl_ser.storage import refuse_other_file, write_text

_MARK = "<!-- ssl-ser timeline, format 1 -->"
_WIDTH, _LEFT, _RIGHT, _TOP, _LANE, _PITCH = 1100, 130, 1070, 52, 20, 24
_STATUS_COLOURS = {"uncertain": "#c4c4c4", "error": "#000000"}
_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 18000, 36000)


class _Bar(NamedTuple):
    x: float
    width: float
    level: float  # from 0 to 1
    colour: str
    note: str = ""


class _Lane(NamedTuple):
    name: str
    y: int
    bars: list[_Bar]
    heading: bool


def refuse_other_picture(path: Path) -> None:
    refuse_other_file(path, _MARK.encode(), option="--timeline")


def write_timeline(
    path: str | os.PathLike[str],
    windows: Iterable[Window],
    title: str = "",
    scales: Mapping[str, tuple[float, float]] | None = None,
) -> None:
    """Draw one recording. `scales` gives the range of each rating to draw, such as `recognizer.scales`."""
    path, timed = Path(path).expanduser(), [window for window in windows if window.start >= 0]
    require(path.suffix.lower() == ".svg", f"A timeline is an SVG picture, so end the name {path} in .svg.")
    refuse_other_picture(path)
    seconds = max([0.1, *(max(window.start, window.end) for window in timed)])
    labels = next((list(own.prediction.probabilities) for own in timed if own.prediction.probabilities), [])
    lanes: list[_Lane] = []
    for channel, own in by_channel(timed).items():
        name = "mix" if channel is None else f"channel {channel}"
        rows = [(name, _strip(own, labels, seconds)), *_levels(own, labels, scales or {}, seconds)]
        top = lanes[-1].y + 2 * _PITCH if lanes else _TOP
        lanes += (_Lane(text, top + i * _PITCH, bars, i == 0) for i, (text, bars) in enumerate(rows))
    step = next((step for step in _STEPS if seconds / step <= 12), seconds)
    picture = render(
        "timeline.svg",
        title=title,
        lanes=lanes,
        ticks=[(_x(n * step, seconds), _clock(n * step)) for n in range(int(seconds / step) + 1)],
        height=(lanes[-1].y if lanes else _TOP) + _PITCH + 44,
        width=_WIDTH,
        left=_LEFT,
        right=_RIGHT,
        lane_height=_LANE,
    )
    write_text(path, f"{_MARK}\n{picture}")


def _strip(windows: Sequence[Window], labels: list[str], seconds: float) -> list[_Bar]:
    bars = []
    for window in windows:
        label, status = window.prediction.label, window.prediction.status
        if status in ("ok", *_STATUS_COLOURS):
            shade = _STATUS_COLOURS.get(status) or _colour(label, labels)
            note = f"{_clock(window.start)} {label or status}"
            bars.append(_Bar(*_place(window, seconds), 1, shade, note))
    return bars


def _levels(
    windows: Sequence[Window], labels: list[str], scales: Mapping[str, tuple[float, float]], seconds: float
) -> Iterable[tuple[str, list[_Bar]]]:
    scored = [(_place(own, seconds), own.prediction) for own in windows if own.prediction.scored]
    for name in labels:
        yield name, [_Bar(*place, own.probabilities[name], _colour(name, labels)) for place, own in scored]
    for name, (low, high) in scales.items():
        bars = [
            _Bar(*place, (float(own.targets[name]) - low) / (high - low), _colour(None, labels))
            for place, own in scored
        ]
        yield f"{name}, {low:g} to {high:g}", bars


def _colour(label: str | None, labels: list[str]) -> str:
    """Hues spread round the circle, with neighbours also apart in lightness."""
    if label is None:
        return "#445566"
    index = labels.index(label)
    parts = colorsys.hls_to_rgb(index / len(labels), 0.36 + 0.17 * (index % 2), 0.65)
    return f"#{bytes(round(255 * part) for part in parts).hex()}"


def _place(window: Window, seconds: float) -> tuple[float, float]:
    """An error's end is unknown, and it is drawn as a line."""
    left = _x(window.start, seconds)
    return left, round(_x(window.end, seconds) - left, 2) if window.end >= 0 else 2


def _x(time: float, seconds: float) -> float:
    return round(_LEFT + (_RIGHT - _LEFT) * time / seconds, 2)


def _clock(time: float) -> str:
    minutes, seconds = divmod(round(time, 1), 60)
    rest = f"{seconds:04.1f}".removesuffix(".0")
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest}" if minutes >= 60 else f"{minutes:.0f}:{rest}"
