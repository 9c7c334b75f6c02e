"""Everything that a test produced. The result files, the report and comparisons are all made from it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from ssl_ser.data.clips import Clip
from ssl_ser.data.store import digest
from ssl_ser.models.prediction import Prediction
from ssl_ser.storage import check_format, read_json, write_text

OUTCOME = "outcome.json"
_FORMAT = 1


class Scored(NamedTuple):
    clip: Clip
    prediction: Prediction
    fold: int = 0
    seed: int = 0
    source: str = ""  # the training corpus, in a cross-corpus matrix


@dataclass
class Outcome:
    test: list[Scored]
    protocol: dict[str, Any]
    validation: list[Scored] = field(default_factory=list)
    layer_weights: list[float] = field(default_factory=list)
    points: list[dict[str, Any]] = field(default_factory=list)  # a map of the embeddings

    def test_fingerprint(self) -> str:
        """Equal for runs that test the same audio with the same labels in the same folds, wherever the files lie."""
        folds = defaultdict(set)
        for row in self.test:
            folds[row.source, row.fold].add((row.clip.content, row.clip.label or ""))
        return digest(sorted(sorted(own) for own in folds.values()))

    def save(self, folder: Path) -> None:
        content = vars(self) | {"test": _as_records(self.test), "validation": _as_records(self.validation)}
        write_text(folder / OUTCOME, json.dumps({"format_version": _FORMAT, **content}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        content = read_json(folder / OUTCOME)
        check_format(content, _FORMAT, folder / OUTCOME)
        for part in ("test", "validation"):
            content[part] = [Scored(Clip(**clip), Prediction(**guess), *rest) for clip, guess, *rest in content[part]]
        return cls(**{own.name: content[own.name] for own in fields(cls)})


def _as_records(rows: Sequence[Scored]) -> list[list[Any]]:
    return [[clip.record(), vars(prediction), *rest] for clip, prediction, *rest in rows]
