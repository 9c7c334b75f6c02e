"""What is known of a model's training, from the run folder around it."""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from ssl_ser.corpora.catalog import SYNTHETIC
from ssl_ser.corpora.downloads import DOWNLOADS
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.encoders.weights import read_description
from ssl_ser.errors import InputError
from ssl_ser.storage import read_json

_LICENCES = {
    **{name.partition("/")[0]: (entry.licence, entry.makers) for name, entry in DOWNLOADS.items()},
    "crema-d": ("ODbL 1.0, DbCL 1.0", "Cao, Cooper, Keutmann, Gur, Nenkova and Verma (2014)"),
    **dict.fromkeys(SYNTHETIC, ("none needed", "synthesised by ssl-ser")),
}
_ROLES = ("train", "validation", "unlabelled", "test")


class Part(NamedTuple):
    """One corpus in one role. Neither paths nor speakers' names: a card is meant to be shared."""

    corpus: str
    role: str
    clips: int
    minutes: float
    speakers: int
    languages: list[str]
    licence: str | None
    makers: str | None


@dataclass
class History:
    provenance: dict[str, Any] = field(default_factory=dict)
    clips: list[dict[str, Any]] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)  # the run's own, then those of `lightning test`

    @classmethod
    def of(cls, model_folder: Path) -> Self:
        run, history = model_folder.absolute().parent, cls(read_description(model_folder).get("provenance", {}))
        if model_folder.absolute().name != "model" or not (splits := run / "splits.jsonl").is_file():
            return history
        try:
            history.clips = [json.loads(line) for line in splits.read_bytes().splitlines() if line]
        except ValueError as error:
            raise InputError(f"{splits} is damaged ({error}). Restore it from a good copy.") from error
        each = map(read_json, [*run.glob("results.json"), *sorted(run.glob("tests/*/results.json"))])
        distinct = {(own["protocol"].get("test_fingerprint"), repr(own["protocol"]["statistics"])): own for own in each}
        history.results = list(distinct.values())
        return history

    @property
    def encoder(self) -> str | None:
        """A hub name, or else only the last part of a path."""
        name = self.provenance.get("pretrained_encoder")
        return name and (Path(name).name if os.path.isabs(name) or name.count("/") > 1 else name)

    def parts(self) -> list[Part]:
        groups = defaultdict(list)
        for clip in self.clips:
            if clip["role"] in _ROLES:
                groups[_ROLES.index(clip["role"]), clip["corpus"], clip["origin"]].append(clip)
        return [
            Part(
                corpus,
                _ROLES[role],
                len(clips),
                sum(clip["samples"] for clip in clips) / SAMPLE_RATE / 60,
                len({clip["speaker"] for clip in clips} - {None}),
                sorted({clip["targets"].get("language") for clip in clips} - {None}),
                *_LICENCES.get(origin, (None, None)),
            )
            for (role, corpus, origin), clips in sorted(groups.items())
        ]

    def test_clips(self) -> list[dict[str, Any]]:
        """Those that can still be found."""
        return [clip for clip in self.clips if clip["role"] == "test" and os.path.isfile(clip["path"])]
