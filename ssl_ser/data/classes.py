"""Which emotion classes a run has."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches

from ssl_ser.corpora.labels import fold, label_key, label_spellings
from ssl_ser.data.clips import Clip
from ssl_ser.errors import InputError, require, some

log = logging.getLogger(__name__)


def respell(corpora: Sequence[Sequence[Clip]], usual: Sequence[str] = ()) -> tuple[list[list[Clip]], dict[str, str]]:
    """Give each class one name in all corpora: its name in `usual`, if it is there. Also returns the synonyms."""
    labels = [clip.label for corpus in corpora for clip in corpus if clip.label]
    spellings = label_spellings(labels)
    by_key = {label_key(name): name for name in (*spellings.values(), *usual)}
    names = {label: by_key[label_key(label)] for label in spellings}
    synonyms = {fold(old): new for old, new in sorted(names.items()) if fold(old) != fold(new)}
    if synonyms:
        log.info(f"Label synonyms: {', '.join(f'{old} -> {new}' for old, new in synonyms.items())}")

    def respelled(clip: Clip) -> Clip:
        votes = {by_key.get(label_key(name), label_key(name)): count for name, count in clip.votes.items() if count}
        winners = [name for name, count in votes.items() if count == max(votes.values())]
        majority = winners[0] if len(winners) == 1 else None
        return replace(clip, label=names[clip.label] if clip.label else majority, votes=votes)

    return [[respelled(clip) for clip in corpus] for corpus in corpora], synonyms


def classes_of(clips: Iterable[Clip]) -> set[str]:
    return {clip.label for clip in clips if clip.label}


def named_classes(wanted: Sequence[str], available: Iterable[str], holder: str) -> list[str]:
    """The classes that `--data.labels` means, in its order."""
    by_key = {label_key(name): name for name in available}
    unknown = [name for name in wanted if label_key(name) not in by_key]
    require(
        not unknown,
        f"--data.labels names {some(unknown)}, which {holder} does not have. "
        f"Choose from: {some(sorted(by_key.values()), 30)}.",
    )
    return list(dict.fromkeys(by_key[label_key(name)] for name in wanted))


def shared_classes(class_sets: Sequence[set[str]]) -> list[str]:
    labelled = [classes for classes in class_sets if classes]
    shared = sorted(set.intersection(*labelled)) if labelled else []
    require(
        len(shared) > 1 or len(labelled) < 2,
        f"The corpora share fewer than two classes ({' against '.join(some(sorted(own)) for own in labelled)}). "
        "Give equal classes equal names, or choose classes with --data.labels.",
    )
    return shared


def refuse_typing_errors(clips: Sequence[Clip], classes: Sequence[str]) -> None:
    """A misspelt label would count in the UAR as much as a real class."""
    counts = Counter(clip.label for clip in clips)
    for name in classes:
        common = {fold(other): other for other in classes if counts[other] >= 10 * counts[name]}
        meant = [common[match] for match in get_close_matches(fold(name), common, 1, cutoff=0.8)]
        if meant or counts[name] == 1:
            example = next(clip for clip in clips if clip.label == name)
            raise InputError(
                f"Only {counts[name]} of the clips ({example}) have the label '{name}'. "
                + (f"Did you mean '{meant[0]}'? " if meant else "")
                + f"Correct it, or name the classes to learn, as in --data.labels "
                f"{','.join(other for other in classes if other != name)}"
            )


def refuse_unseen(clips: Iterable[Clip], classes: Sequence[str]) -> None:
    unseen = sorted(classes_of(clips) - set(classes))
    require(
        not unseen,
        f"The test data has labels that the model does not learn: {some(unseen)}. Correct them, or leave their clips "
        f"out with --data.labels {','.join(classes)}",
    )


def keep_classes(clips: Sequence[Clip], classes: Sequence[str]) -> list[Clip]:
    """Drop the clips of other classes. Unlabelled clips stay."""
    return [clip for clip in clips if clip.label is None or clip.label in classes]


def announce_dropped(clips: Iterable[Clip], classes: Sequence[str]) -> None:
    dropped = Counter(clip.label for clip in clips if clip.label and clip.label not in classes)
    if dropped:
        counts = (f"{name} ({count} clips)" for name, count in sorted(dropped.items()))
        log.info(f"Neither learned nor tested: {some(counts, 30)}")
