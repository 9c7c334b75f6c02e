"""Faults of single rows and files. A run stops at them, or warns; `lightning check` collects them all."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ssl_ser.errors import InputError, some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    kind: str
    origin: str  # the manifest or folder
    line: int | None
    file: str
    message: str  # the cause, then the remedy

    def __str__(self) -> str:
        place = f"{self.origin}, line {self.line}" if self.line else "" if self.file else self.origin
        return ": ".join(part for part in (place, self.file, self.message) if part)


_collected: ContextVar[list[Problem] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[Problem]]:
    """Within this, readers skip what is at fault and carry on."""
    problems: list[Problem] = []
    token = _collected.set(problems)
    try:
        yield problems
    finally:
        _collected.reset(token)


def refuse(problems: Sequence[Problem]) -> None:
    if not _collect(problems) and problems:
        raise InputError(_listing(problems))


def leave_out(problems: Sequence[Problem]) -> None:
    if not _collect(problems) and problems:
        log.warning(f"Left out: {_listing(problems)}")


def _collect(problems: Sequence[Problem]) -> bool:
    if (collected := _collected.get()) is not None:
        collected += problems
    return collected is not None


def _listing(problems: Sequence[Problem]) -> str:
    return some(problems, 5, "\n  ") + "; `lightning check` lists them all." * (len(problems) > 5)
