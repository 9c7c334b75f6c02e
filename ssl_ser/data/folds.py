"""Choosing which speakers to hold out."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from ssl_ser.corpora.columns import standard_column
from ssl_ser.corpora.labels import fold
from ssl_ser.data.clips import Clip
from ssl_ser.data.people import bare_id, connect, may_have_namesakes
from ssl_ser.data.store import digest
from ssl_ser.errors import InputError, require, some

OVERRIDE = "accept speaker-dependent scores with --data.allow_speaker_overlap true"


@dataclass(frozen=True)
class SplitRule:
    folds: int | str | Sequence[Sequence[str]] | None = None  # a count, a column, or each fold's speakers
    fold: int = 0
    test_speakers: Sequence[str] = ()
    validation_speakers: Sequence[str] = ()
    validation_share: float = 0.15
    target_shots: int = 0
    split_seed: int = 0
    allow_speaker_overlap: bool = False
    shared_speakers: bool | None = None
    cross_validation: bool = False


@dataclass(frozen=True)
class Columns:
    """What the objectives read. Unlabelled audio keeps only its `domains`."""

    scored: Collection[str] = ("label",)
    domains: Collection[str] = ()

    def annotated(self, clip: Clip) -> bool:
        return any(clip.column(name) is not None for name in self.scored)

    def testable(self, clip: Clip) -> bool:
        """A score against a model's own labels would measure agreement with that model."""
        return self.annotated(clip) and not clip.model_labelled


@dataclass
class Divider:
    rule: SplitRule
    columns: Columns
    folds: int = 1
    _spellings: dict[tuple[str, str], set[str]] = field(default_factory=lambda: defaultdict(set))  # of each id so far

    def test_fold(self, clips: list[Clip], default_folds: int, spare: int) -> tuple[list[Clip], list[Clip]]:
        """`spare` groups of speakers must be left for training."""
        groups, folds = self._groups(clips, at_least=spare + 1), self.rule.folds
        if self.rule.test_speakers:
            return self._take_named(clips, self.rule.test_speakers, "test_speakers")
        if isinstance(folds, str):
            column = standard_column(folds)
            values = {clip.column(column) for clip in clips}
            require(
                None not in values and len(values) > 1 and column != "label",
                f"--data.folds is '{folds}'. Give a count, lists of speakers, or a column such as session that "
                "every clip has, with at least two values.",
            )
            value = sorted(map(str, values), key=lambda text: (len(text), text))[self._fold_of(len(values))]
            return _take(clips, [[clip for clip in clips if clip.column(column) == value]])
        if folds and not isinstance(folds, int):
            names = [fold(name) for own in folds for name in own]
            require(len(set(names)) == len(names), "--data.folds names a speaker twice. Put each in one fold.")
            return self._take_named(clips, folds[self._fold_of(len(folds))], "folds")
        count = folds if isinstance(folds, int) else min(default_folds, len(groups))
        fewest = max(2, -(-len(groups) // (len(groups) - spare)))
        require(fewest <= count <= len(groups), f"--data.folds is {count}. Choose {fewest} to {len(groups)}.")
        return _take(clips, groups[self._fold_of(count) :: count])

    def _fold_of(self, count: int) -> int:
        require(0 <= self.rule.fold < count, f"--data.fold is {self.rule.fold}. Choose 0 to {count - 1}.")
        self.folds = count
        return self.rule.fold

    def validation(self, clips: list[Clip]) -> tuple[list[Clip], list[Clip]]:
        groups = self._groups(clips, at_least=2)
        if self.rule.validation_speakers:
            return self._take_named(clips, self.rule.validation_speakers, "validation_speakers")
        count = min(max(1, round(self.rule.validation_share * len(groups))), len(groups) - 1)
        return _take(clips, [groups[int((i + 0.5) * len(groups) / count)] for i in range(count)])

    def _linked(self, clips: list[Clip], by_person: bool) -> list[list[Clip]]:
        marks: list[list[Hashable]] = [
            [*clip.marks(), clip.person] if by_person and clip.person else clip.marks() for clip in clips
        ]
        if by_person and self.rule.shared_speakers is None:
            # In the user's corpora, equal ids stay on one side, and so do 08 and 8. That is safe whoever they are.
            # A spreadsheet makes only two spellings, though: 3, 03 and 003 were typed on purpose.
            for clip in clips:
                self._spellings[clip.origin, bare_id(clip)].add(fold(str(clip.speaker)))
            for clip, own in zip(clips, marks, strict=True):
                on_purpose = len(self._spellings[clip.origin, bare_id(clip)]) > 2
                name = fold(str(clip.speaker)) if on_purpose else bare_id(clip)
                own += [("id", name)] if may_have_namesakes(clip) else []
        groups = defaultdict(list)
        for clip, group in zip(clips, connect(marks), strict=True):
            groups[group].append(clip)
        return list(groups.values())

    def _groups(self, clips: list[Clip], at_least: int) -> list[list[Clip]]:
        """What may be held out, ordered so that evenly spaced picks are balanced in corpus and sex."""
        by_person = not self.rule.allow_speaker_overlap
        if by_person and (nameless := [clip for clip in clips if not clip.person and self.columns.testable(clip)]):
            raise InputError(
                f"{len(nameless)} clips of {nameless[0].origin} have no speaker (such as {nameless[0]}), so speakers "
                f"cannot be kept apart. Fill in a 'speaker' column, put {{speaker}} in a path pattern, or {OVERRIDE}."
            )
        groups = [group for group in self._linked(clips, by_person) if any(map(self.columns.testable, group))]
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
                f"training, validation and test speakers apart takes {needed}. Add speakers, or {OVERRIDE}."
            )
        for own in self._linked(clips, False):
            if len({clip.person for clip in own}) > 1:
                return f"Different speakers have identical audio, so they cannot be split: {some(own)}. Remove copies."
        return (
            f"Speaker ids in {corpora} that are equal, but for any leading zeros, are kept on one side, which leaves "
            "too few to split. If they are different people, pass --data.shared_speakers false."
        )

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
