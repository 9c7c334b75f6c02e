"""Manifests that the package writes, for `fit` to read."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ssl_ser.corpora.utterance import Utterance
from ssl_ser.storage import write_csv

_WHERE = ("start", "end", "channel", "raw")


class Labelled(NamedTuple):
    clip: Utterance  # with a model's label, or with none, for a person to fill in
    confidence: float | None = None


def write_manifest(path: Path, rows: Sequence[Labelled]) -> None:
    """A model's labels are marked so: they are learned from, but never validated or tested on."""
    needed = (name for name in _WHERE if any(getattr(clip, name) is not None for clip, _ in rows))
    columns = ["speaker", "corpus", *needed]
    table = (
        [clip.path, clip.label, *(getattr(clip, name) for name in columns)]
        + (["model", round(confidence or 0, 4)] if clip.label else ["person"])
        for clip, confidence in rows
    )
    marks = ["label_source", "confidence"] if any(clip.label for clip, _ in rows) else ["label_source"]
    write_csv(path, [["path", "label", *columns, *marks], *table])
