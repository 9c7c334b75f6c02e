"""Testing a finished model, on its run's test split or on other corpora."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from ssl_ser.corpora.audio_files import expand_folders
from ssl_ser.corpora.catalog import KNOWN
from ssl_ser.data.classes import announce_dropped, keep_classes, named_classes, refuse_unseen, without_model_labels
from ssl_ser.data.clips import Clip
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.label_map import LabelMap
from ssl_ser.data.people import collections, identify
from ssl_ser.data.scales import on_one_scale
from ssl_ser.data.splits import Splits
from ssl_ser.encoders.weights import read_description
from ssl_ser.errors import InputError, require, some
from ssl_ser.evaluation.embedding_map import clips_to_map
from ssl_ser.evaluation.outcome import Outcome
from ssl_ser.evaluation.results import RESULTS, split_protocol, write_results
from ssl_ser.inference.recognizer import Recognizer
from ssl_ser.models.folder import find_model, load_model
from ssl_ser.models.hardware import choose_precision
from ssl_ser.models.heads import ValueHead
from ssl_ser.tasks.history import refuse_heard, refuse_seen
from ssl_ser.tasks.monitors import layer_weights
from ssl_ser.tasks.run_folder import RunFolder
from ssl_ser.tasks.scoring import ScoringTask
from ssl_ser.tasks.trainer import make_trainer


def evaluate(
    path: Path,
    data: EmotionData,
    output: Path,
    domain: str | None,
    adapt: Sequence[str],
    trainer_options: dict[str, Any],
) -> dict[str, Any] | None:
    """Write the results to `output`, and return them on rank 0."""
    require(not (output / RESULTS).exists(), f"{output} already holds results. Choose another --output_dir.")
    trainer = make_trainer(trainer_options)
    task, history = load_for_testing(path, data, domain)
    if adapt:
        recognizer = Recognizer(task.model, str(trainer.strategy.root_device), trainer.precision)
        recognizer.adapt(expand_folders(adapt))
        task.own_statistics = set()
    if trainer.is_global_zero:
        output.mkdir(parents=True, exist_ok=True)
    task.clips_to_map = clips_to_map(data.splits.test, [])
    trainer.test(task, datamodule=data, verbose=False)
    if not trainer.is_global_zero:
        return None
    protocol: dict[str, Any] = history | {"adapted_on": list(adapt)} | scoring_protocol(task)
    rows = [row._replace(fold=protocol["fold"], seed=protocol["seed"]) for row in task.scored]
    return write_results(output, Outcome(rows, protocol, layer_weights=layer_weights(task), points=task.points))


def load_for_testing(path: Path, data: EmotionData, domain: str | None) -> tuple[ScoringTask, dict[str, Any]]:
    """The model, with `data` set to a test split that its run has not seen; and the protocol so far."""
    folder = find_model(path)
    task = ScoringTask()
    task.model, task.data = load_model(folder), data
    require(task.model.heads, f"{path} was only pretrained, and predicts nothing. Train on labels first.")
    task.model.standardiser.choose(domain)
    run = RunFolder(folder.absolute().parent)
    trained = run.splits()
    if trained:  # a class that the run merged into another is merged in its tests too
        inherited = LabelMap.parse(run.record()["settings"].get("data.label_map") or [])
        data.renaming = replace(data.renaming, inherited=inherited.given)
    splits = data.splits = _test_split(data, task.model.labels, trained)
    rated = [head.column for head in task.model.heads if isinstance(head, ValueHead)]
    splits.test = on_one_scale(splits.test, rated, trained.train if trained else ())
    for column, clip in product(rated, splits.test):
        clip.number(column)  # a rating that is no number must show before the encoding, not after it
    if trained:
        refuse_seen(run, data)
        data.allow_heard_audio |= run.record()["settings"].get("data.allow_heard_audio", False)
        for checkpoint in run.encoders():
            refuse_heard(checkpoint, data)
        splits.train, splits.validation, splits.unlabelled = trained.train, trained.validation, trained.unlabelled
    if trained and not domain:
        domains = task.model.standardiser.domains
        task.own_statistics = {(clip.origin, clip.corpus) for clip in trained.seen() if clip.corpus in domains}
    protocol, provenance = split_protocol(splits), read_description(folder)["provenance"]
    return task, protocol | provenance | {
        "synthetic": protocol["synthetic"] or provenance["synthetic"],
        "model": str(folder.absolute()),
        "fold": run.record()["settings"]["data.fold"] if trained else 0,
        "overlap_checked": trained is not None,
    }


def scoring_protocol(task: ScoringTask) -> dict[str, Any]:
    clips, trainer = task.data.splits.test, task.trainer
    return {
        "statistics": dict(zip((clip.corpus for clip in clips), task.domains(clips), strict=True)),
        "default_statistics": task.model.standardiser.default,
        "unscored_clips": len(clips) - len(task.scored) + _skipped_test_clips(task.data.splits),
        "per_speaker": task.model.per_speaker,
        "precision": choose_precision(trainer.precision, trainer.strategy.root_device.type),
    }


def _skipped_test_clips(splits: Splits) -> int:
    """Clips that are too short are set aside before the split. These would have been tested on."""
    people, heard = {clip.person for clip in splits.test} - {None}, {clip.origin for clip in splits.seen()}
    corpora = {clip.origin for clip in splits.test} - heard
    return sum(clip.split == "test" or clip.person in people or clip.origin in corpora for clip in splits.skipped)


def _test_split(data: EmotionData, classes: list[str], trained: Splits | None) -> Splits:
    overlap, skipped = data.rule.allow_speaker_overlap, []
    if data.specs["test"]:
        clips = data.list_corpora(classes)["test"]
        if trained:
            clips = _apart_from(trained, clips)
        clips = identify(clips, collections(clips, data.rule.shared_speakers))
    else:
        require(trained, "This model folder has no run around it, and so no test split. Name one with --data.test.")
        assert trained is not None
        require(trained.test, "No clip was held out from all that went into this model. Name some with --data.test.")
        clips, skipped, overlap = trained.test, trained.skipped, overlap or trained.allow_speaker_overlap
    if classes:
        kept = named_classes(data.labels, classes, "the model") if data.labels else classes
        if not data.labels:  # a known corpus's further classes are no typing errors
            refuse_unseen([clip for clip in clips if clip.origin not in KNOWN], classes)
        announce_dropped(clips, kept)
        clips = without_model_labels(keep_classes(clips, kept))
        require(
            any(clip.label for clip in clips),
            f"{some(data.specs['test'])} has no clip labelled {some(kept)}. Use `lightning predict` without labels.",
        )
    usable, too_short = data.usable(clips)
    require(usable, "Every test clip is shorter than 25 ms. Give longer ones.")
    return Splits(
        classes, test=usable, skipped=skipped + too_short, label_map=data.label_map, allow_speaker_overlap=overlap
    )


def _apart_from(trained: Splits, clips: list[Clip]) -> list[Clip]:
    """Another `labels.csv` must not go by the name of the one that was trained on."""
    origins = {clip.corpus: clip.origin for clip in trained.seen()}
    heard = {(clip.origin, str(clip)) for clip in trained.seen()}
    if repeated := sorted({clip.origin for clip in clips if (clip.origin, str(clip)) in heard}):
        raise InputError(
            f"The run trained on {some(repeated)}, or adapted to it. Leave --data.test out to score the speakers that "
            "it held out."
        )
    taken = {clip.corpus for clip in clips if origins.get(clip.corpus, clip.origin) != clip.origin}
    return [replace(c, corpus=f"{Path(c.origin).parent.name}/{c.corpus}") if c.corpus in taken else c for c in clips]
