"""Faults that show only beside other clips."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ssl_ser.data.classes import suspect_labels, usual_classes
from ssl_ser.data.clips import Clip
from ssl_ser.data.scales import on_one_scale
from ssl_ser.errors import InputError

Fault = tuple[Clip, str, str]  # with its kind, and the cause and remedy

_RATINGS = ("arousal", "valence", "dominance", "activation")


def _name(clip: Clip) -> str:
    return f"{clip} (line {clip.line})" if clip.line else str(clip)


def copies(clips: Sequence[Clip]) -> Iterator[Fault]:
    """Each clip that repeats an earlier one's audio. Copies that were declared by a `source_id` need only agree."""
    originals: dict[Hashable, Clip] = {}
    for clip in clips:
        earlier = [first for mark in clip.marks() if (first := originals.setdefault(mark, clip)) is not clip]
        if not earlier:
            continue
        first = earlier[0]
        relation = "has the same audio as" if first.content == clip.content else "is a copy of"
        declared = first.content != clip.content and "source_id" in clip.targets
        differences = [
            f"{name} ({own} against {other})"
            for name in (("split",) if declared else ("label", "speaker", "split"))
            if (own := getattr(clip, name)) and (other := getattr(first, name)) and own != other
        ]
        if differences:
            yield clip, "conflict", f"it {relation} {_name(first)}, but another {' and '.join(differences)}. Keep one."
        elif not declared:
            yield clip, "duplicate", f"it {relation} {_name(first)}, and would count twice. Remove one."


def leaks(clips: Sequence[Clip]) -> Iterator[Fault]:
    """The first clip of a speaker in each further given split. Clips without a split are trained on."""
    seen: dict[str, dict[str, Clip]] = defaultdict(dict)
    for clip in clips:
        split = clip.split or "train"
        if clip.person and seen[clip.person].setdefault(split, clip) is clip and len(seen[clip.person]) > 1:
            other, first = next(iter(seen[clip.person].items()))
            cause = f"speaker {clip.speaker} is in {split} here, and in {other} at {_name(first)}"
            yield clip, "leak", f"{cause}, which inflates scores. Keep each speaker in one split."


def labels(clips: Sequence[Clip]) -> Iterator[Fault]:
    suspects = suspect_labels(clips, usual_classes(clips))
    with_speakers = {clip.origin for clip in clips if clip.speaker}
    for clip in clips:
        if clip.label in suspects:
            meant = suspects[str(clip.label)]
            cause = f"'{clip.label}' may be a slip for '{meant}'" if meant else f"no other clip is '{clip.label}'"
            yield clip, "rare label", f"{cause}. Correct it, or rename it with --data.label_map."
        if clip.votes and not clip.label:
            votes = ", ".join(f"{name} {count:g}" for name, count in clip.votes.items())
            yield clip, "tie", f"the votes are tied ({votes}), so it has no label. Add a vote, or use soft_labels."
        if clip.label and not clip.speaker and not clip.split and clip.origin in with_speakers:
            yield clip, "no speaker", "it has no speaker, so it cannot be kept apart from the test set. Fill one in."


def ratings(clips: Sequence[Clip]) -> Iterator[Fault]:
    """Text where a rating belongs, and ratings outside their declared scale."""
    for clip in clips:
        for column in dict.fromkeys((*_RATINGS, *clip.scales)):
            try:
                if clip.number(column) is not None:
                    on_one_scale([clip], [column])
            except InputError as error:
                yield clip, "bad rating", str(error).replace(f" of {clip}", "", 1)
