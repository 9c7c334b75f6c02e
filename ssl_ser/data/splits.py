"""Dividing clips so that no speaker, and no recording, is on both sides."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ssl_ser.corpora.labels import fold
from ssl_ser.data.classes import keep_classes
from ssl_ser.data.clips import Clip
from ssl_ser.data.people import connect
from ssl_ser.data.store import digest
from ssl_ser.errors import InputError, require, some

log = logging.getLogger(__name__)

_OVERRIDE = "accept speaker-dependent scores with --data.allow_speaker_overlap true"


@dataclass(frozen=True)
class SplitRule:
    folds: int | None = None
    fold: int = 0
    test_speakers: Sequence[str] = ()
    validation_speakers: Sequence[str] = ()
    validation_share: float = 0.15
    target_shots: int = 0
    split_seed: int = 0
    allow_speaker_overlap: bool = False


@dataclass(frozen=True)
class Columns:
    """What the objectives read. Unlabelled audio keeps only its `domains`."""

    scored: Collection[str] = ("label",)
    domains: Collection[str] = ()

    def annotated(self, clip: Clip) -> bool:
        return any(clip.column(name) is not None for name in self.scored)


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

    def parts(self) -> dict[str, list[Clip]]:
        return {"train": self.train, "validation": self.validation, "unlabelled": self.unlabelled, "test": self.test}

    def seen(self) -> list[Clip]:
        return self.train + self.validation + self.unlabelled

    def fingerprint(self) -> str:
        return digest([sorted(clip.content for clip in clips) for clips in self.parts().values()])


def split_clips(corpora: dict[str, list[Clip]], classes: list[str], rule: SplitRule, columns: Columns) -> Splits:
    """`corpora` holds the clips of `train`, `target`, `test` and `unlabelled`. No label's value sways the split."""
    source, target = corpora["train"], corpora["target"]
    divider = _Divider(rule, columns)
    test = corpora["test"] + [clip for clip in source + target if clip.split == "test"]
    validation = [clip for clip in source if clip.split == "validation"]
    train = [clip for clip in source if clip.split in (None, "train")]
    adaptation = [clip for clip in target if clip.split != "test"]

    if len(adaptation) == len(target) and any(map(columns.annotated, target)):
        adaptation, held_out = divider.test_fold(target, default_folds=2, spare=1)
        test += held_out
    elif not test or rule.test_speakers:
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
    splits = Splits(
        classes,
        train + shots,
        validation,
        [_without_labels(clip, columns) for clip in unlabelled],
        test,
        targets=sorted({clip.corpus for clip in adaptation}),
        allow_speaker_overlap=rule.allow_speaker_overlap,
    )
    refuse_leaks(splits.seen(), splits.test, "test", rule.allow_speaker_overlap)
    refuse_leaks(splits.train, splits.validation, "validation", rule.allow_speaker_overlap)
    for name in ("train", "validation", "test"):
        require(
            any(map(columns.annotated, splits.parts()[name])),
            f"The {name} split has no clip with a usable {' or '.join(columns.scored)}. "
            "Check the corpus's columns, --data.labels and the choice of speakers.",
        )
    return splits


def refuse_leaks(
    seen: Sequence[Clip],
    held_out: Sequence[Clip],
    name: str,
    allow_speaker_overlap: bool,
    other: str = "the training data",
) -> None:
    originals = {clip.content: clip for clip in seen}
    copies = [f"{clip} = {originals[clip.content]}" for clip in held_out if clip.content in originals]
    require(
        not copies,
        f"Identical audio is in both the {name} set and {other}: {some(copies, 3, '; ')}. Remove it from one side.",
    )
    shared = sorted({clip.person for clip in seen if clip.person} & {clip.person for clip in held_out if clip.person})
    require(
        allow_speaker_overlap or not shared,
        f"Speakers {some(shared)} are in both the {name} set and {other}, which inflates scores. Keep each "
        f"on one side; if equal ids are different people, pass --data.shared_speakers false; or {_OVERRIDE}.",
    )


def warn_of_namesakes(seen: Sequence[Clip], test: Sequence[Clip]) -> None:
    """Equal ids in corpora that look unrelated are taken for different people, which only the user can confirm."""
    people = {clip.person for clip in seen}
    ids = {fold(clip.speaker) for clip in seen if clip.speaker}
    # A known corpus's origin is its name, not a path, and its people are its own.
    strangers = (clip for clip in test if clip.person not in people and clip.origin != clip.corpus)
    if namesakes := sorted({clip.speaker for clip in strangers if clip.speaker and fold(clip.speaker) in ids}):
        log.warning(
            f"Test speakers {some(namesakes)} have the ids of training speakers in another corpus, and are taken for "
            "different people. If they are the same, pass --data.shared_speakers true."
        )


@dataclass
class _Divider:
    rule: SplitRule
    columns: Columns

    def test_fold(self, clips: list[Clip], default_folds: int, spare: int) -> tuple[list[Clip], list[Clip]]:
        groups = self._groups(clips, at_least=spare + 1)
        if self.rule.test_speakers:
            return self._take_named(clips, self.rule.test_speakers, "test_speakers")
        folds = self.rule.folds or min(default_folds, len(groups))
        require(2 <= folds <= len(groups), f"--data.folds is {folds}. Choose 2 to {len(groups)}, the speaker count.")
        require(0 <= self.rule.fold < folds, f"--data.fold is {self.rule.fold}. Choose 0 to {folds - 1}.")
        return _take(clips, groups[self.rule.fold :: folds][: len(groups) - spare])

    def validation(self, clips: list[Clip]) -> tuple[list[Clip], list[Clip]]:
        groups = self._groups(clips, at_least=2)
        if self.rule.validation_speakers:
            return self._take_named(clips, self.rule.validation_speakers, "validation_speakers")
        count = min(max(1, round(self.rule.validation_share * len(groups))), len(groups) - 1)
        return _take(clips, [groups[int((i + 0.5) * len(groups) / count)] for i in range(count)])

    def _linked(self, clips: list[Clip], by_person: bool) -> list[list[Clip]]:
        marks = [(clip.content, clip.person) if by_person else (clip.content,) for clip in clips]
        groups = defaultdict(list)
        for clip, group in zip(clips, connect(marks), strict=True):
            groups[group].append(clip)
        return list(groups.values())

    def _groups(self, clips: list[Clip], at_least: int) -> list[list[Clip]]:
        """What may be held out, ordered so that evenly spaced picks are balanced in corpus and sex."""
        by_person = not self.rule.allow_speaker_overlap
        if by_person and (nameless := [clip for clip in clips if not clip.person]):
            raise InputError(
                f"{len(nameless)} clips of {nameless[0].origin} have no speaker (such as {nameless[0]}), so speakers "
                f"cannot be kept apart. Fill in a 'speaker' column, or {_OVERRIDE}."
            )
        groups = [group for group in self._linked(clips, by_person) if any(map(self.columns.annotated, group))]
        if len(groups) < at_least:
            raise InputError(self._too_few(clips, groups, at_least))
        return sorted(groups, key=self._order)

    def _too_few(self, clips: list[Clip], groups: list[list[Clip]], needed: int) -> str:
        corpora = some(sorted({clip.origin for clip in clips})) or "The training split"
        people = sorted({clip.person for group in groups for clip in group if clip.person})
        if self.rule.allow_speaker_overlap or not groups:
            return f"{corpora} has {len(groups)} distinct labelled clips to split. Add more."
        if len(people) < needed:
            return (
                f"{corpora} has {len(people)} labelled speaker{'s' * (len(people) > 1)} ({some(people)}), and keeping "
                f"training, validation and test speakers apart takes {needed}. Add speakers, or {_OVERRIDE}."
            )
        copies = (own for own in self._linked(clips, False) if len({clip.person for clip in own}) > 1)
        return f"Different speakers have identical audio, so they cannot be split: {some(next(copies))}. Remove copies."

    def _order(self, group: list[Clip]) -> tuple[str, str, str]:
        first = group[0]
        name = first.content if self.rule.allow_speaker_overlap else first.speaker
        return first.corpus, first.targets.get("sex", ""), digest(self.rule.split_seed, name)

    def _take_named(self, clips: list[Clip], names: Sequence[str], option: str) -> tuple[list[Clip], list[Clip]]:
        """A speaker is named as `03`, or as `emodb/03`."""
        wanted = {fold(name) for name in names}
        ids = [{fold(clip.speaker), fold(f"{clip.corpus}/{clip.speaker}")} if clip.speaker else set() for clip in clips]
        unknown = sorted(wanted.difference(*ids))
        require(
            not unknown,
            f"--data.{option} names {some(unknown)}, but the speakers to choose from are "
            f"{some(sorted({clip.speaker for clip in clips if clip.speaker}), 30)}.",
        )
        return _take(clips, [[clip for clip, own in zip(clips, ids, strict=True) if own & wanted]])


def _take(clips: list[Clip], groups: Sequence[list[Clip]]) -> tuple[list[Clip], list[Clip]]:
    taken = {id(clip) for group in groups for clip in group}
    return [clip for clip in clips if id(clip) not in taken], [clip for clip in clips if id(clip) in taken]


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


def _without_labels(clip: Clip, columns: Columns) -> Clip:
    kept = {name: value for name, value in clip.targets.items() if name in columns.domains}
    return replace(clip, label=None, votes={}, targets=kept)
