"""Which emotion classes a run has."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches

from ssl_ser.corpora.catalog import rare_classes
from ssl_ser.corpora.labels import EXCLUDED, fold, is_code, label_key
from ssl_ser.data.clips import Clip
from ssl_ser.data.people import Corpus
from ssl_ser.errors import InputError, require, some

log = logging.getLogger(__name__)

_MOST_CLASSES = 50


def choose_classes(
    corpora: Mapping[str, list[Clip]], collection_of: Mapping[Corpus, str], wanted: Sequence[str]
) -> list[str]:
    """`corpora` holds each role's clips, and `wanted` is `--data.labels`."""
    train, target, test = corpora["train"], corpora["target"], corpora["test"]
    available, holder = classes_of(train), some(dict.fromkeys(clip.origin for clip in train))
    require(
        available,
        f"{holder} has no labels. Give a manifest with a 'label' column, or a path pattern such as "
        "'clips/{speaker}/{label}/*'. A column of another name is mapped in a description: see docs/data.md.",
    )
    if wanted and not _means_all(wanted, available):
        classes = named_classes(wanted, available, holder)
    else:
        # The test part of a training corpus has no say: a class that it lacks is still learned.
        home = {collection_of[clip.origin, clip.corpus] for clip in train}
        own_test = [clip for clip in test if collection_of[clip.origin, clip.corpus] in home]
        foreign_test = [clip for clip in test if collection_of[clip.origin, clip.corpus] not in home]
        refuse_unseen(own_test, sorted(available))
        # Nor have the rows that `suggest` or a teacher picked: they are few, or sure, and so often lack a class.
        original = [clip for clip in train if "label_source" not in clip.targets]
        by_corpus: dict[tuple[bool, str], list[Clip]] = {}
        for in_training, clips in ((True, original if classes_of(original) else train), (False, target + foreign_test)):
            for clip in clips:
                by_corpus.setdefault((in_training, collection_of[clip.origin, clip.corpus]), []).append(clip)
        offered = {key: usual_classes(clips) for key, clips in by_corpus.items()}
        classes = sorted(usual_classes(train)) if wanted else shared_classes(list(offered.values()))
        _refuse_shared_codes(offered, classes)
        refuse_typing_errors(train, classes)
    require(len(classes) > 1, f"There is only the class {some(classes)}. Training takes at least two.")
    announce_dropped(train + target + test, classes)
    return classes


def _means_all(wanted: Sequence[str], available: Iterable[str]) -> bool:
    return [fold(name) for name in wanted] == ["all"] and "all" not in map(fold, available)


def _refuse_shared_codes(offered: Mapping[tuple[bool, str], set[str]], classes: Sequence[str]) -> None:
    """S is sad in one corpus and surprised in another."""
    for code in classes if all(map(is_code, classes)) else ():
        holders = sorted({name for (_, name), own in offered.items() if code in own})
        require(
            len(holders) < 2,
            f"{' and '.join(holders)} both use the label '{code}', and such codes differ between corpora. Decode "
            f"each, as in --data.label_map {holders[0]}/{code}=sad, or confirm that they agree with --data.labels "
            f"{','.join(classes)}",
        )


def usual_classes(clips: Sequence[Clip]) -> set[str]:
    """The classes that are learned unless others are named. In `angry` against `other`, both are classes."""
    found = {(clip.origin, clip.label) for clip in clips if clip.label}
    offered = {label for origin, label in found if label not in rare_classes(origin)}
    meaningful = {label for label in offered if fold(label) not in EXCLUDED}
    return meaningful if len(meaningful) > 1 else offered - {"excluded"}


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
        "Give equal classes equal names with --data.label_map, or choose classes with --data.labels.",
    )
    return shared


def suspect_labels(clips: Sequence[Clip], classes: Collection[str]) -> dict[str, str]:
    """Each class of one clip, or that is rare and spelt almost like a common one, with the name that may be meant."""
    counts = Counter(clip.label for clip in clips if clip.label and clip.label in classes)
    commonest, suspects = counts.most_common(_MOST_CLASSES), {}
    for name, count in sorted(counts.items()):
        common = {fold(other): other for other, often in commonest if often >= 10 * count}
        meant = [common[match] for match in get_close_matches(fold(name), common, 1, cutoff=0.8)]
        if meant or count == 1:
            suspects[name] = "".join(meant)
    return suspects


def refuse_typing_errors(clips: Sequence[Clip], classes: Sequence[str]) -> None:
    """A misspelt label would count in the UAR as much as a real class."""
    for name, meant in suspect_labels(clips, set(classes)).items():
        own = [clip for clip in clips if clip.label == name]
        raise InputError(
            f"Only {len(own)} of the clips ({own[0]}) have the label '{name}'. "
            + (f"Did you mean '{meant}'? " if meant else "")
            + f"Correct it, or name the classes to learn, as in --data.labels "
            f"{some((other for other in classes if other != name), _MOST_CLASSES, ',')}"
        )


def refuse_unseen(clips: Iterable[Clip], classes: Sequence[str]) -> None:
    unseen = sorted(name for name in classes_of(clips) - set(classes) if fold(name) not in EXCLUDED)
    require(
        not unseen,
        f"The test data has labels that the model does not learn: {some(unseen)}. Correct them, rename them with "
        f"--data.label_map, or leave their clips out with --data.labels {','.join(classes)}",
    )


def keep_classes(clips: Sequence[Clip], classes: Sequence[str]) -> list[Clip]:
    """Drop the clips of other classes. Unlabelled clips stay."""
    return [clip for clip in clips if clip.label is None or clip.label in classes]


def without_model_labels(clips: Sequence[Clip]) -> list[Clip]:
    """Labels that a model gave may be learned from, but are no reference to score against."""
    return [clip for clip in clips if not clip.model_labelled]


def warn_of_missing_classes(parts: Mapping[str, Sequence[Clip]], classes: Sequence[str], number: int) -> None:
    for part in ("train", "validation", "test"):
        present = classes_of(parts[part])
        if missing := [name for name in classes if name not in present]:
            log.warning(f"The {part} split of fold {number} has no clip labelled {some(missing)}.")


def announce_dropped(clips: Sequence[Clip], classes: Sequence[str]) -> None:
    dropped = Counter(clip.label for clip in clips if clip.label and clip.label not in classes)
    if dropped:
        counts = (f"{name} ({count} clips)" for name, count in sorted(dropped.items()))
        log.info(f"Neither learned nor tested: {some(counts, 30)}")
    if unlabelled := sum(clip.label is None for clip in clips):
        log.info(f"Unlabelled: {unlabelled} clips")
    if by_model := sum(clip.model_labelled for clip in clips):
        log.info(
            f"Model-labelled, and so never validated or tested on: {by_model} clips. Held-out speakers' are left out."
        )
