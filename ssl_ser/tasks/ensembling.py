"""Finished runs, joined into a folder that other commands take for a run."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ssl_ser.data.clips import Clip
from ssl_ser.data.label_map import LabelMap
from ssl_ser.data.splits import Splits
from ssl_ser.encoders.weights import MODEL_DESCRIPTION
from ssl_ser.errors import require, some
from ssl_ser.evaluation.averaging import average, merged_protocol, shared_ratings
from ssl_ser.evaluation.outcome import OUTCOME, Outcome
from ssl_ser.evaluation.results import RESULTS, split_protocol, write_results, write_untested
from ssl_ser.models.folder import load_model, save_model
from ssl_ser.models.joining import join_models
from ssl_ser.tasks.run_folder import MEMBER_ENCODERS, RunFolder

log = logging.getLogger(__name__)

_OF_EACH_MEMBER = ("pretrained_encoder", "objectives", "seed", "seeds", "statistics", "default_statistics")
_OF_NO_ENSEMBLE = ("folds", "held_out", "selected_step", "members")


def ensemble(runs: Sequence[str | os.PathLike[str]], output: str | os.PathLike[str]) -> dict[str, Any]:
    """Write the ensemble of folders from `fit`, or from `crossval`, and return what its `results.json` holds.

    It gets a model if the runs have models, and test scores if they have the same test split.
    """
    members, output = [RunFolder(Path(run).expanduser().absolute()) for run in runs], Path(output).expanduser()
    require(len(members) > 1, "An ensemble takes two runs or more.")
    require(
        not output.exists() or (output.is_dir() and not any(output.iterdir())),
        f"{output} exists, and an ensemble replaces nothing. Remove it, or choose another --output.",
    )
    outcomes = list(map(_outcome_of, members))
    _refuse_mismatch(members, outcomes)
    columns = {column for own in outcomes for column in own.test[0].prediction.targets}
    if dropped := sorted(columns - set(shared_ratings(outcomes))):
        log.info(f"Leaving out {some(dropped)}: besides emotion, only ratings that every member predicts are averaged.")
    return _write(members, outcomes, output)


def _outcome_of(run: RunFolder) -> Outcome:
    require(run.path.is_dir(), f"{run.path} is not a folder. Give folders that `fit` or `crossval` wrote.")
    require(
        run.exists() and (run.path / RESULTS).is_file(),
        f"{run.path} is not a finished run. Give folders that `fit` or `crossval` wrote, not their model folders.",
    )
    require(
        (run.path / OUTCOME).is_file(),
        f"{run.path} has no test predictions: it only pretrained, or is an ensemble without a test split. Give runs "
        "that trained on labels.",
    )
    return Outcome.load(run.path)


def _refuse_mismatch(members: Sequence[RunFolder], outcomes: Sequence[Outcome]) -> None:
    first, classes = members[0].path, outcomes[0].protocol["labels"]
    for run, outcome in zip(members, outcomes, strict=True):
        own = outcome.protocol["labels"]
        require(
            set(own) == set(classes),
            f"The members' classes differ: {first} has {some(classes, 20) or 'none'}, and {run.path} has "
            f"{some(own, 20) or 'none'}. Train them with the same --data.labels.",
        )
    without_model = [run.path for run in members if not _has_model(run)]
    require(
        not without_model or _same_test(outcomes),
        f"The members' test splits differ, and there is no single model in {some(without_model, 3)}. Run them with the "
        "same corpora, --data.labels, --data.folds and --data.split_seed.",
    )
    require(
        len({own.protocol["per_speaker"] for own in outcomes}) == 1,
        "Some members are standardised for each speaker, and some are not. Make an ensemble of either kind.",
    )
    require(classes or shared_ratings(outcomes), "These runs predict nothing in common. Give runs with the same heads.")


def _write(members: Sequence[RunFolder], outcomes: Sequence[Outcome], folder: Path) -> dict[str, Any]:
    protocols = [own.protocol for own in outcomes]
    protocol = {name: own for name, own in merged_protocol(protocols).items() if name not in _OF_NO_ENSEMBLE}
    protocol["pretrained_encoder"] = " + ".join(dict.fromkeys(own["pretrained_encoder"] for own in protocols))
    protocol["members"] = [
        {"run": str(run.path)} | {name: own[name] for name in _OF_EACH_MEMBER if name in own}
        for run, own in zip(members, protocols, strict=True)
    ]
    splits, model = None, None
    if all(map(_has_model, members)):
        splits, model = _merged_splits(members), join_models([load_model(run.path) for run in members])
        domains, default = model.standardiser.domains, model.standardiser.default
        protocol |= {name: split_protocol(splits)[name] for name in ("speakers", "clips", "split_fingerprint")}
        protocol["statistics"] = {c.corpus: c.corpus if c.corpus in domains else default for c in splits.test}
        protocol |= {"default_statistics": default, "seed": protocols[0]["seed"]}
    outcome = average(outcomes, protocol) if _same_test(outcomes) else None
    with RunFolder(folder).claim(_record(members), {}, splits):
        if model:
            provenance = {name: protocol[name] for name in ("synthetic", "pretrained_encoder", "seed")}
            save_model(model, folder / "model", provenance)
        elif not _write_folds(members, folder):
            log.info(
                "This ensemble has predictions and scores, but no model: that takes runs of `fit`, or runs of "
                "`crossval --keep_models` with the same folds and as many seeds."
            )
        if outcome:
            return write_results(folder, outcome)
        log.info("The members' test splits differ, so there are no scores. Use `lightning test` with --data.test.")
        return write_untested(folder, Outcome([], protocol))


def _write_folds(members: Sequence[RunFolder], folder: Path) -> bool:
    """An ensemble for each fold, if the members are cross-validations that kept their models."""
    each = [[RunFolder(own.parent) for own in sorted(run.path.glob("folds/*/model"))] for run in members]
    if not all(each) or len(set(map(len, each))) > 1:
        return False
    folds = [(runs, list(map(_outcome_of, runs))) for runs in zip(*each, strict=True)]
    if not all(_same_test(outcomes) for _, outcomes in folds):
        return False
    for runs, outcomes in folds:
        _write(runs, outcomes, folder / "folds" / runs[0].path.name)
    return True


def _record(members: Sequence[RunFolder]) -> dict[str, Any]:
    """The settings that `lightning test` reads."""
    each = [run.record()["settings"] for run in members]
    data: dict[str, Any] = {
        name: any(own.get(f"data.{name}") for own in each) for name in ("allow_speaker_overlap", "allow_heard_audio")
    }
    renamings = LabelMap.parse([entry for own in each for entry in own.get("data.label_map") or []])
    return {
        "members": [str(run.path) for run in members],
        MEMBER_ENCODERS: list(dict.fromkeys(name for run in members for name in run.encoders())),
        "data": data | {"fold": each[0]["data.fold"], "label_map": renamings.entries()},
    }


def _merged_splits(members: Sequence[RunFolder]) -> Splits:
    """All that any member has heard, each clip in its strongest role; and the clips that they all hold out."""
    each = [splits for run in members if (splits := run.splits())]
    merged, listed = Splits([]), set[tuple[str, str, str]]()
    for role in ("train", "validation", "unlabelled", "unread", "skipped"):
        clips = {_name(clip): clip for own in each for clip in getattr(own, role) if _name(clip) not in listed}
        setattr(merged, role, list(clips.values()))
        listed |= clips.keys()
    held_out = set.intersection(*({clip.content for clip in own.test} for own in each))
    merged.test = [clip for clip in each[0].test if clip.content in held_out]
    return merged


def _name(clip: Clip) -> tuple[str, str, str]:
    return clip.origin, str(clip), clip.content


def _has_model(run: RunFolder) -> bool:
    return (run.path / "model" / MODEL_DESCRIPTION).is_file()


def _same_test(outcomes: Sequence[Outcome]) -> bool:
    return len({own.test_fingerprint() for own in outcomes}) == 1
