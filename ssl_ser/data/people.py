"""Which speaker ids are the same person.

`01` in one corpus is usually not `01` in another, but `train.csv` and `test.csv` of one corpus share their people.
"""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from ssl_ser.corpora.catalog import KNOWN
from ssl_ser.corpora.columns import SPLIT_NAMES
from ssl_ser.corpora.labels import fold
from ssl_ser.data.clips import Clip

Corpus = tuple[str, str]  # origin and name
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_NAMES)}|eval|holdout|heldout)(set)?\d*(?![a-z])", re.IGNORECASE)


def connect(marks: Sequence[Iterable[Hashable]]) -> list[int]:
    """Group the items that share a mark, directly or through others. A group is named by its first item."""
    leaders = list(range(len(marks)))

    def leader(item: int) -> int:
        while leaders[item] != item:
            leaders[item] = leaders[leaders[item]]
            item = leaders[item]
        return item

    holders: dict[Hashable, int] = {}
    for item, own in enumerate(marks):
        for mark in own:
            first, second = sorted((leader(item), leader(holders.setdefault(mark, item))))
            leaders[second] = first
    return [leader(item) for item in range(len(marks))]


def collections(clips: Iterable[Clip], shared: bool | None = None) -> dict[Corpus, str]:
    """Name each corpus after the first one that it is a part of.

    Corpora belong together if their audio folders or their manifests are the same but for words like `train` and
    `test`. `shared` overrules that: True joins all corpora, False none.
    """
    folders: dict[Corpus, set[str]] = defaultdict(set)
    for clip in clips:
        folders[clip.origin, clip.corpus].add(os.path.dirname(clip.path))
    marks: list[list[Hashable]] = []
    for corpus, own in folders.items():
        inferred: list[Hashable] = [tuple(map(_without_split_words, corpus)), *map(_without_split_words, own)]
        marks.append(inferred if shared is None else ["all"] if shared else [])
    corpora = list(folders)
    groups = connect(marks)
    names: dict[int, str] = {}
    for group in dict.fromkeys(groups):
        origin, name = corpora[group]
        names[group] = origin if name in names.values() else name
    return {corpus: names[group] for corpus, group in zip(corpora, groups, strict=True)}


def identify(clips: Sequence[Clip], collection_of: dict[Corpus, str]) -> list[Clip]:
    """Name the people. `03` and `3` differ within a manifest, but not between two: spreadsheets drop zeros."""
    spellings: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for clip in clips:
        if clip.speaker:
            spellings[collection_of[clip.origin, clip.corpus], bare_id(clip)][clip.origin].add(fold(clip.speaker))

    def person(clip: Clip, speaker: str) -> str:
        collection = collection_of[clip.origin, clip.corpus]
        by_origin = spellings[collection, bare_id(clip)].values()
        told_apart = any(len(own) > 1 for own in by_origin)
        name = fold(speaker) if told_apart else min(min(own) for own in by_origin)
        # The last slash must end the collection's name: intervals resample within it.
        return f"{collection}/{name.replace('%', '%25').replace('/', '%2F')}"

    return [replace(clip, person=clip.speaker and person(clip, clip.speaker)) for clip in clips]


def bare_id(clip: Clip) -> str:
    return fold(clip.speaker or "").lstrip("0")


def may_have_namesakes(clip: Clip) -> bool:
    """Known corpora share no people with each other."""
    return bool(clip.speaker) and clip.origin not in KNOWN


def namesakes(seen: Sequence[Clip], test: Sequence[Clip]) -> list[str]:
    """Test speakers whose ids occur in an unrelated training corpus. Only the user can tell if they are the same."""
    holders: dict[str, set[tuple[str, bool]]] = defaultdict(set)
    for clip in seen:
        if clip.person:
            holders[bare_id(clip)].add((clip.person.rpartition("/")[0], may_have_namesakes(clip)))
    suspects = {
        str(clip.speaker)
        for clip in test
        if clip.person
        for collection, is_users in holders[bare_id(clip)]
        if collection != clip.person.rpartition("/")[0] and (is_users or may_have_namesakes(clip))
    }
    return sorted(suspects)


@lru_cache(maxsize=4096)
def _without_split_words(name: str) -> str:
    return _SPLIT_WORD.sub("", name)
