"""`results.json` and `predictions.csv`."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ssl_ser import __version__
from ssl_ser.corpora.catalog import SYNTHETIC
from ssl_ser.data.splits import Splits
from ssl_ser.evaluation.metrics import BINS
from ssl_ser.evaluation.outcome import Outcome, Scored
from ssl_ser.evaluation.report import write_report
from ssl_ser.evaluation.scores import clip_count, emotion_scores, grouped, target_scores
from ssl_ser.storage import write_csv, write_json

RESULTS, PREDICTIONS = "results.json", "predictions.csv"
_FORMAT = 1
_DEFINITIONS = {
    "uar": "mean recall of the classes that have test clips",
    "macro_f1": "mean F1 of the classes that have test clips",
    "calibration_error": f"mean gap between the top probability and accuracy, over {BINS} equal bins",
    "aggregation": "predictions of all folds and seeds are pooled; a cross-corpus matrix averages its pairs",
    "intervals": "95% bootstrap over speakers; with fewer than ten in a corpus, over their clips too",
}


def split_protocol(splits: Splits) -> dict[str, Any]:
    parts = splits.parts()
    return {
        "labels": splits.classes,
        "label_map": splits.label_map,
        "synthetic": any(clip.origin in SYNTHETIC for clips in parts.values() for clip in clips),
        "speaker_overlap_allowed": splits.allow_speaker_overlap,
        "test_speakers_known": all(clip.speaker for clip in splits.test),
        "nameless_training": not splits.allow_speaker_overlap and not all(clip.speaker for clip in splits.train),
        "heard_in_pretraining": splits.heard_in_pretraining,
        "test_speakers_with_namesakes": splits.namesakes,
        "untested_targets": sorted(set(splits.targets) - {clip.corpus for clip in splits.test}),
        "speakers": {
            name: sorted({f"{clip.corpus}/{clip.speaker}" for clip in clips if clip.speaker})
            for name, clips in parts.items()
        },
        "clips": {name: len(clips) for name, clips in parts.items()},
        "skipped_as_too_short": [str(clip) for clip in splits.skipped],
        "split_fingerprint": splits.fingerprint(),
    }


def write_results(folder: Path, outcome: Outcome, with_report: bool = True) -> dict[str, Any]:
    """`results.json` goes last: it marks a run as finished."""
    results = compile_results(outcome)
    outcome.save(folder)
    write_csv(folder / PREDICTIONS, _table(outcome.test))
    if with_report:
        write_report(folder, outcome, results)
    write_json(folder / RESULTS, results)
    return results


def write_untested(folder: Path, outcome: Outcome) -> dict[str, Any]:
    """The results of a run that only pretrained."""
    results = {"format_version": _FORMAT, "count": 0, "corpora": {}, "targets": {}, "protocol": outcome.protocol}
    write_json(folder / RESULTS, results)
    return results


def compile_results(outcome: Outcome) -> dict[str, Any]:
    rows, classes = outcome.test, outcome.protocol["labels"]
    scores = emotion_scores(rows, classes)

    def by_corpus(own: Sequence[Scored]) -> dict[str, Any]:
        corpora = grouped(own, _test_set)
        return {
            name: scores if len(part) == len(rows) else emotion_scores(part, classes) for name, part in corpora.items()
        }

    results = {"format_version": _FORMAT, "count": clip_count(rows), **scores, "corpora": by_corpus(rows)}
    unscored = outcome.protocol["unscored_clips"] // len({row.seed for row in rows})
    results["expected_count"] = results["count"] + unscored
    results["targets"] = target_scores(rows)
    if rows[0].source:
        results["matrix"] = {source: by_corpus(own) for source, own in grouped(rows, lambda row: row.source).items()}
    if scores and len(seeds := grouped(rows, lambda row: row.seed)) > 1:
        results["uar_by_seed"] = {str(seed): emotion_scores(own, classes, False)["uar"] for seed, own in seeds.items()}
    if outcome.validation:
        results["validation"] = emotion_scores(outcome.validation, classes, False)
        results["validation"]["targets"] = target_scores(outcome.validation, False)
    versions = {"ssl-ser": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("torch", "lightning")}
    protocol = {"test_fingerprint": outcome.test_fingerprint(), "metrics": _DEFINITIONS, "versions": versions}
    return results | {"layer_weights": outcome.layer_weights, "protocol": outcome.protocol | protocol}


def _test_set(row: Scored) -> str:
    """Test1 and Test2 of one corpus differ in their mix of classes, so each has its own scores."""
    name = row.clip.targets.get("test_set")
    return f"{row.clip.corpus}/{name}" if name else row.clip.corpus


def _table(rows: Sequence[Scored]) -> Iterator[list[object]]:
    first = rows[0].prediction
    spans = ["start", "end"] if any((row.clip.start, row.clip.end) != (None, None) for row in rows) else []
    spans += ["channel"] if any(row.clip.channel is not None for row in rows) else []
    varying = [name for name in ("seed", "source") if len({getattr(row, name) for row in rows}) > 1]
    header = ["file", "corpus", "speaker", "fold", "label", "prediction", *(f"p_{n}" for n in first.probabilities)]
    yield [*header, *(name for column in first.targets for name in (column, f"{column}_prediction")), *spans, *varying]
    for row in rows:
        clip, prediction = row.clip, row.prediction
        yield [
            *(clip.path, clip.corpus, clip.speaker, row.fold, clip.label, prediction.label),
            *prediction.probabilities.values(),
            *(cell for column in first.targets for cell in (clip.column(column), prediction.targets.get(column))),
            *(getattr(clip, name) for name in spans),
            *(getattr(row, name) for name in varying),
        ]
