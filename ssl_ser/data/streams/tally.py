"""Counting and naming the items that a stream skips, and stopping it when too many are corrupt."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from ssl_ser.data.streams.pieces import Skip
from ssl_ser.data.streams.survey import Survey
from ssl_ser.errors import InputError, some

log = logging.getLogger(__name__)

_STRETCH = 500  # entries of a source
_CORRUPT_SHARE = 0.1
_ALWAYS_TOLERATED = 3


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
                if len(names) > max(_ALWAYS_TOLERATED, _CORRUPT_SHARE * min(_STRETCH, surveys[number].entries / ranks)):
                    listing = some((f"{name}: {reason}" for name, reason in names.items()), 5, "\n  ")
                    raise InputError(
                        f"Too many items of {surveys[number].source.spec} are corrupt: {len(names)} of the last "
                        f"{tally.tried[number]}. Replace them, or take them out of the corpus:\n  {listing}"
                    )
        return tally


def announce(skip: Skip, named: set[str]) -> None:
    """Name a corrupt or excluded item, once. `named` holds those that have been."""
    if skip.kind != "filtered" and skip.name not in named:
        named.add(skip.name)
        log.warning(f"Skipping {skip.name}: {skip.reason or 'the same audio is in the validation or test data'}.")
