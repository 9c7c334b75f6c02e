"""`results.json` and `predictions.csv`."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ssl_ser import __version__
from ssl_ser.corpora.catalog import SYNTHETIC
from ssl_ser.data.splits import Splits
from ssl_ser.evaluation.scores import Scored, all_scores
from ssl_ser.storage import write_csv, write_json

RESULTS, PREDICTIONS = "results.json", "predictions.csv"
_FORMAT = 1
_DEFINITIONS = {
    "uar": "mean recall of the classes that have test clips, over the whole test set",
    "uar_interval": "95% bootstrap over speakers; with fewer than ten, over their clips too",
    "macro_f1": "mean F1 of the classes that have test clips",
}


def compile_results(rows: Sequence[Scored], splits: Splits, protocol: Mapping[str, Any]) -> dict[str, Any]:
    parts = splits.parts()
    return {
        "format_version": _FORMAT,
        **all_scores(rows, splits.classes),
        "protocol": {
            "labels": splits.classes,
            "synthetic": any(clip.origin in SYNTHETIC for clips in parts.values() for clip in clips),
            "speaker_overlap_allowed": splits.allow_speaker_overlap,
            "test_speakers_known": all(clip.speaker for clip in splits.test),
            "speakers": {
                name: sorted({f"{clip.corpus}/{clip.speaker}" for clip in clips if clip.speaker})
                for name, clips in parts.items()
            },
            "clips": {name: len(clips) for name, clips in parts.items()},
            "skipped_as_too_short": [str(clip) for clip in splits.skipped],
            "split_fingerprint": splits.fingerprint(),
            **protocol,
            "metrics": _DEFINITIONS,
            "versions": {"ssl-ser": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("torch", "lightning")},
        },
    }


def write_results(folder: Path, rows: Sequence[Scored], results: dict[str, Any]) -> None:
    """The results go last: they mark a run as finished."""
    write_csv(folder / PREDICTIONS, _table(rows, results["protocol"]["fold"]))
    write_json(folder / RESULTS, results)


def _table(rows: Sequence[Scored], fold: int) -> Iterator[list[object]]:
    first = rows[0].prediction
    spans = ["start", "end"] if any(str(row.clip) != row.clip.path for row in rows) else []
    header = [
        "file",
        "corpus",
        "speaker",
        "fold",
        "label",
        "prediction",
        *(f"p_{name}" for name in first.probabilities),
    ]
    yield [*header, *(name for column in first.targets for name in (column, f"{column}_prediction")), *spans]
    for clip, prediction in rows:
        cells = [clip.path, clip.corpus, clip.speaker, fold, clip.label, prediction.label]
        targets = [cell for column, guess in prediction.targets.items() for cell in (clip.column(column), guess)]
        yield [*cells, *prediction.probabilities.values(), *targets, *(getattr(clip, name) for name in spans)]
