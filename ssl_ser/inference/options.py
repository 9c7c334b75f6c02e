"""How recordings are read, cut and judged. The command line and `Recognizer` take the same options."""

from dataclasses import dataclass
from typing import Literal

from ssl_ser.data.clips import MAX_SECONDS
from ssl_ser.data.decoding import raw_format
from ssl_ser.errors import require

WINDOW_SECONDS = 8  # about as long as the longer clips that models are trained on


@dataclass(frozen=True, kw_only=True)
class Options:
    """
    Args:
        channel: `mix`, `each`, or a channel's index from 0.
        raw: The encoding of files that have no header, such as `ulaw:8000`.
        window: The most seconds that one prediction covers. By default a clip of up to 30 s is scored whole, and a
            longer recording in windows of up to 8 s.
        detect_speech: Without it, all but digital silence is scored.
        threshold: Below this top probability, the status is `uncertain` and there is no label.
        one_row: A clip of up to 30 s with long pauses gets one prediction for its speech, not one for each window.
    """

    channel: int | Literal["mix", "each"] = "mix"
    raw: str | None = None
    window: float | None = None
    detect_speech: bool = True
    threshold: float = 0.0
    one_row: bool = False

    def __post_init__(self) -> None:
        require(
            self.channel in ("mix", "each") or (isinstance(self.channel, int) and self.channel >= 0),
            f"The channel is {self.channel!r}. Give mix, each, or a number: 0 is the left channel, and 1 the right.",
        )
        require(
            self.window is None or 1 <= self.window <= MAX_SECONDS,
            f"The window is {self.window}. Give 1 to {MAX_SECONDS} seconds.",
        )
        require(0 <= self.threshold <= 1, f"The threshold is {self.threshold}. Give a probability, from 0 to 1.")
        if self.raw is not None:
            raw_format(self.raw)
