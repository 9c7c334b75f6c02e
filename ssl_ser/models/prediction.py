"""What a model says of one clip."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Prediction:
    label: str | None = None  # None unless the status is ok and the model has emotion classes
    probabilities: dict[str, float] = field(default_factory=dict)
    targets: dict[str, str | float] = field(default_factory=dict)  # the other heads, such as arousal
    status: Literal["ok", "too_short", "no_speech", "error"] = "ok"
    embedding: np.ndarray | None = field(default=None, repr=False, compare=False)  # only when asked for
    frames: np.ndarray | None = field(default=None, repr=False, compare=False)  # [time, width], 50 a second
