"""The record that every corpus ends in."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ssl_ser.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Utterance:
    """A file, or a span of one in seconds, with whatever is known about it."""

    path: str
    corpus: str
    origin: str = ""  # the manifest or folder that listed it, or a known corpus's name
    speaker: str | None = None
    label: str | None = None
    votes: Mapping[str, float] = field(default_factory=dict)
    targets: Mapping[str, str] = field(default_factory=dict)  # further columns; a missing value has no key
    split: str | None = None
    start: float | None = None
    end: float | None = None
    channel: int | None = None  # from 0; None mixes them
    raw: str | None = None  # the encoding and rate of a file without a header, such as ulaw:8000
    scales: Mapping[str, Sequence[float]] = field(default_factory=dict)  # the two ends of each declared rating scale
    line: int | None = field(default=None, compare=False)  # in its manifest

    @property
    def model_labelled(self) -> bool:
        return self.label is not None and self.targets.get("label_source", "").lower() == "model"

    def column(self, name: str) -> str | None:
        return getattr(self, name) if name in ("corpus", "speaker", "label") else self.targets.get(name)

    def number(self, name: str) -> float | None:
        text = self.column(name)
        value = None if text is None else parse_number(text)
        if text is not None and value is None:
            raise InputError(f"'{name}' of {self} is {text!r}. Write a plain number, or leave it empty.")
        return value

    def __str__(self) -> str:
        name = self.path if self.channel is None else f"{self.path} (channel {self.channel})"
        if self.start is None and self.end is None:
            return name
        return f"{name} [{self.start or 0:g} s to {'the end' if self.end is None else f'{self.end:g} s'}]"


def parse_number(text: str) -> float | None:
    """Read a finite number with a decimal point or comma; None if the text is anything else."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
    return number if math.isfinite(number) else None
