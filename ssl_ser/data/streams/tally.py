"""Counting and naming the items that a stream skips, and stopping it when too many are corrupt."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from ssl_ser.data.streams.pieces import Skip
from ssl_ser.data.streams.survey import CORRUPT_SHARE, Survey
from ssl_ser.errors import InputError, some

log = logging.getLogger(__name__)

_STRETCH = 500  # entries of a source
_ALWAYS_TOLERATED = 3
_EXCLUSIONS_SHOWN = 20


@dataclass
class Tally:
    """Failures are judged by stretch, so that a disk that fails late stops a run as soon as it would have early."""

    tried: list[int]  # for each source, in the present stretch
    corrupt: list[dict[str, str]]  # names and reasons, likewise
    skipped: dict[str, int] = field(default_factory=lambda: {"corrupt": 0, "filtered": 0, "excluded": 0})

    def after(self, outcomes: Sequence[tuple[int, Skip | None]], surveys: Sequence[Survey], ranks: int) -> "Tally":
        tally = Tally(list(self.tried), list(self.corrupt), dict(self.skipped))
        for number, skip in outcomes:
            if tally.tried[number] == _STRETCH:
                tally.tried[number], tally.corrupt[number] = 0, {}
            tally.tried[number] += 1
            if skip:
                tally.skipped[skip.kind] += skip.counts
            if skip and skip.kind == "corrupt":
                # By name, or one bad file in a small folder would count again in every pass.
                names = tally.corrupt[number] = tally.corrupt[number] | {skip.name: skip.reason}
                if len(names) > max(_ALWAYS_TOLERATED, CORRUPT_SHARE * min(_STRETCH, surveys[number].entries / ranks)):
                    listing = some((f"{name}: {reason}" for name, reason in names.items()), 5, "\n  ")
                    raise InputError(
                        f"Too many items of {surveys[number].source.spec} are corrupt: {len(names)} of the last "
                        f"{tally.tried[number]}. Replace them, or take them out of the corpus:\n  {listing}"
                    )
        return tally


class Announcer:
    """Names each corrupt or excluded item once. A whole test set may be excluded, so most of those go to debug."""

    def __init__(self) -> None:
        self._named: dict[str, set[str]] = {"corrupt": set(), "excluded": set()}

    def announce(self, skip: Skip) -> None:
        if skip.kind == "filtered" or skip.name in (named := self._named[skip.kind]):
            return
        named.add(skip.name)
        surplus = len(named) - _EXCLUSIONS_SHOWN if skip.kind == "excluded" else -1
        note = " Further such items are counted, and named only in the debug log." if surplus == 0 else ""
        log.log(logging.DEBUG if surplus > 0 else logging.WARNING, f"Skipping {skip}.{note}")
