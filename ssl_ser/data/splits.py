"""Dividing clips so that no speaker, and no recording, is on both sides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ssl_ser.data.classes import keep_classes, without_model_labels
from ssl_ser.data.clips import Clip
from ssl_ser.data.folds import OVERRIDE, Columns, Divider, SplitRule
from ssl_ser.data.people import namesakes
from ssl_ser.data.store import digest
from ssl_ser.errors import require, some


@dataclass
class Splits:
    classes: list[str]
    train: list[Clip] = field(default_factory=list)
    validation: list[Clip] = field(default_factory=list)
    unlabelled: list[Clip] = field(default_factory=list)
    test: list[Clip] = field(default_factory=list)
    skipped: list[Clip] = field(default_factory=list)  # shorter than one frame
    targets: list[str] = field(default_factory=list)  # names of the corpora to adapt to
    allow_speaker_overlap: bool = False
    folds: int = 1  # of which the test set is one
    namesakes: list[str] = field(default_factory=list)  # test speakers who may have been trained on
    label_map: dict[str, str] = field(default_factory=dict)  # the synonyms and renamings that were applied
    streamed: list[str] = field(default_factory=list)  # corpora of which `unlabelled` holds only a sample
    unread: list[Clip] = field(default_factory=list)  # the names of the rest, in a finished run
    heard_in_pretraining: bool = False  # the test audio, by an earlier run that read no labels

    @cached_property
    def sources(self) -> set[str]:
        """The corpora that are learned from for their own sake, and not to adapt to."""
        return {clip.corpus for clip in self.train or self.unlabelled} - set(self.targets)

    def parts(self) -> dict[str, list[Clip]]:
        return {"train": self.train, "validation": self.validation, "unlabelled": self.unlabelled, "test": self.test}

    def seen(self) -> list[Clip]:
        return self.train + self.validation + self.unlabelled + self.unread

    def fingerprint(self) -> str:
        return digest([sorted(clip.content for clip in clips) for clips in self.parts().values()])


def split_clips(corpora: dict[str, list[Clip]], classes: list[str], rule: SplitRule, columns: Columns) -> Splits:
    """`corpora` holds the clips of `train`, `target`, `test` and `unlabelled`. No label's value sways the split."""
    source, target = corpora["train"], corpora["target"]
    if rule.cross_validation:  # a given test set stays untouched, for one final `fit`
        source, target = ([replace(c, split=None) for c in own if c.split != "test"] for own in (source, target))
        if rule.folds is None and not target and _has_standard_folds(source):
            rule = replace(rule, folds="fold")
    divider = Divider(rule, columns)
    test = corpora["test"] + [clip for clip in source + target if clip.split == "test"]
    validation = [clip for clip in source if clip.split == "validation"]
    train = [clip for clip in source if clip.split in (None, "train")]
    adaptation = [clip for clip in target if clip.split != "test"]

    if len(adaptation) == len(target) and any(map(columns.testable, target)):
        adaptation, held_out = divider.test_fold(target, default_folds=2, spare=1)
        test += held_out
    elif not test or rule.test_speakers or rule.folds:
        train, held_out = divider.test_fold(train, default_folds=5, spare=1 if validation else 2)
        test += held_out
    if not validation or rule.validation_speakers:
        train, held_out = divider.validation(train)
        validation += held_out

    shots = _first_of_each_class(adaptation, classes, rule)
    revealed = {id(clip) for clip in shots}
    # Clips of other classes stay among the unlabelled: finding them would take the target's labels.
    unlabelled = [clip for clip in adaptation if id(clip) not in revealed] + corpora["unlabelled"]
    if classes:
        train, validation, test = (keep_classes(clips, classes) for clips in (train, validation, test))
    validation, test = without_model_labels(validation), without_model_labels(test)
    splits = Splits(
        classes,
        train + shots,
        validation,
        [_without_labels(clip, columns) for clip in unlabelled],
        test,
        targets=sorted({clip.corpus for clip in adaptation}),
        allow_speaker_overlap=rule.allow_speaker_overlap,
        folds=divider.folds,
    )
    splits.namesakes = namesakes(splits.seen(), test) if rule.shared_speakers is None else []
    refuse_leaks(splits.seen(), splits.test, "test", rule.allow_speaker_overlap)
    refuse_leaks(splits.train, splits.validation, "validation", rule.allow_speaker_overlap)
    for name in ("train", "validation", "test"):
        require(
            any(map(columns.annotated, splits.parts()[name])),
            f"The {name} split has no clip with a usable {' or '.join(columns.scored)}. "
            "Check the corpus's columns, --data.labels and the choice of speakers.",
        )
    return splits


def hide_labels(splits: Splits, share: float, rule: SplitRule, columns: Columns) -> Splits:
    """Keep `share` of each class's labels, and at least one. Validation and a target's shots keep theirs."""
    if share == 1:
        return splits
    by_class = defaultdict(list)
    for clip in sorted(splits.train, key=lambda clip: digest(rule.split_seed, clip.content)):
        if columns.annotated(clip) and clip.corpus not in splits.targets:
            by_class[clip.label].append(clip)
    hidden = {id(clip): clip for own in by_class.values() for clip in own[max(1, round(share * len(own))) :]}
    return replace(
        splits,
        train=[clip for clip in splits.train if id(clip) not in hidden],
        unlabelled=[_without_labels(clip, columns) for clip in hidden.values()] + splits.unlabelled,
    )


def unlabelled_splits(sample: list[Clip], held_out: list[Clip], columns: Columns) -> Splits:
    sample, held_out = ([_without_labels(clip, columns) for clip in clips] for clips in (sample, held_out))
    return Splits([], validation=held_out, unlabelled=sample)


def refuse_leaks(
    seen: Sequence[Clip],
    held_out: Sequence[Clip],
    name: str,
    allow_speaker_overlap: bool,
    other: str = "the training data",
) -> None:
    originals = {mark: clip for clip in seen for mark in clip.marks()}
    pairs = ((str(clip), str(originals[mark])) for clip in held_out for mark in clip.marks() if mark in originals)
    copies = [" = ".join(dict.fromkeys(pair)) for pair in dict.fromkeys(pairs)]
    require(
        not copies,
        f"Identical audio, or a copy made from it, is in both the {name} set and {other}: {some(copies, 3, '; ')}. "
        "Remove it from one side.",
    )
    shared = sorted({clip.person for clip in seen if clip.person} & {clip.person for clip in held_out if clip.person})
    require(
        allow_speaker_overlap or not shared,
        f"Speakers {some(shared)} are in both the {name} set and {other}, which inflates scores. Keep each "
        f"on one side; if equal ids are different people, pass --data.shared_speakers false; or {OVERRIDE}.",
    )


def _first_of_each_class(clips: list[Clip], classes: list[str], rule: SplitRule) -> list[Clip]:
    if not rule.target_shots:
        return []
    shuffled = sorted(clips, key=lambda clip: digest(rule.split_seed, clip.content))
    shots = []
    for name in classes:
        own = [clip for clip in shuffled if clip.label == name]
        require(
            len(own) >= rule.target_shots,
            f"--data.target_shots is {rule.target_shots}, but the adaptation speakers of --data.target have "
            f"{len(own)} clips labelled {name}. Ask for fewer.",
        )
        shots += own[: rule.target_shots]
    return shots


def _has_standard_folds(clips: list[Clip]) -> bool:
    folds = {clip.targets.get("fold") for clip in clips}
    return len({clip.origin for clip in clips}) == 1 and None not in folds and len(folds) > 2


def _without_labels(clip: Clip, columns: Columns) -> Clip:
    kept = {name: value for name, value in clip.targets.items() if name in columns.domains}
    return replace(clip, label=None, votes={}, targets=kept)
