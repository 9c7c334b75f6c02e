"""What a model says of one clip."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

Status = Literal["ok", "uncertain", "too_short", "no_speech", "error"]


@dataclass(frozen=True)
class Prediction:
    label: str | None = None  # None unless the status is ok and the model has emotion classes
    probabilities: dict[str, float] = field(default_factory=dict)
    targets: dict[str, str | float] = field(default_factory=dict)  # the other heads, such as arousal
    status: Status = "ok"
    embedding: np.ndarray | None = field(default=None, repr=False, compare=False)  # only when asked for
    frames: np.ndarray | None = field(default=None, repr=False, compare=False)  # [time, width], 50 a second
    narrowband: bool = False  # the audio has nothing above 4 kHz, as after a telephone line

    @property
    def scored(self) -> bool:
        return self.status in ("ok", "uncertain")

    def abstaining_below(self, threshold: float) -> Self:
        """Without a label if the top probability is under `threshold`. The probabilities stay."""
        unsure = max(self.probabilities.values(), default=1) < threshold
        return replace(self, label=None, status="uncertain") if unsure else self
