"""From labels as they were written to one name for each class."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ssl_ser.corpora.catalog import KNOWN, own_label_map
from ssl_ser.corpora.labels import UNLABELLED, fold, label_key, label_spellings
from ssl_ser.corpora.utterance import parse_number
from ssl_ser.data.clips import Clip
from ssl_ser.errors import require, some

log = logging.getLogger(__name__)

Written = tuple[str, str, str]  # origin, corpus and label


@dataclass(frozen=True)
class LabelMap:
    """The user's renamings. An old name is a label, or `corpus/label`."""

    given: Mapping[str, str] = field(default_factory=dict)
    inherited: Mapping[str, str] = field(default_factory=dict)  # from the run under test; these need not occur
    # A cross-corpus matrix reads all corpora first, and then pairs of them, where a name may well be absent.
    _met: set[tuple[str, str]] = field(default_factory=set, compare=False)

    @classmethod
    def parse(cls, entries: Mapping[Any, Any] | Sequence[str]) -> Self:
        if isinstance(entries, Mapping):
            pairs = [[old, new] for old, new in entries.items()]
        else:
            pairs = [re.split("=" if "=" in entry else ":|->", entry, maxsplit=1) for entry in entries]
        given: dict[str, str] = {}
        for pair in pairs:
            require(
                all(isinstance(name, str) for name in pair),
                f"The label map has {some(pair, separator=': ')}. In YAML, put quotes around names such as '01' and "
                "'no', which otherwise stop being text.",
            )
            names = [name.strip().strip("'\"") for name in pair]
            require(
                len(names) == 2 and all(names),
                f"The label map has '{'='.join(names)}'. Write old=new, as in excited=happy or xxx=excluded.",
            )
            require(given.setdefault(*names) == names[1], f"The label map renames {names[0]} twice. Keep one.")
        return cls(given)

    def entries(self) -> list[str]:
        return [f"{old}={new}" for old, new in self.given.items()]

    def apply(
        self, corpora: Sequence[Sequence[Clip]], usual: Sequence[str] = (), wanted: Sequence[str] = ()
    ) -> tuple[list[list[Clip]], dict[str, str]]:
        """Give each class one name in all corpora: its name in `usual`, if it is there. Also returns the changes.

        A label in `usual` or `wanted` is a class, even if it would otherwise be merged or mean "unlabelled".
        """
        clips = [clip for corpus in corpora for clip in corpus]
        written = {(c.origin, c.corpus, name) for c in clips for name in (c.label, *c.votes) if name}
        meant = self._meanings(written, {label_key(name) for name in (*usual, *wanted)})
        spellings = label_spellings(new for c in clips if c.label and (new := meant[c.origin, c.corpus, c.label]))
        voted = label_spellings(new for new in meant.values() if new)
        by_key = {label_key(name): name for name in (*voted.values(), *spellings.values(), *usual)}
        names = {old: new and by_key[label_key(new)] for old, new in meant.items()}
        if changes := _changes(names):
            log.info(f"Label synonyms and renamings: {', '.join(f'{old} -> {new}' for old, new in changes.items())}")
        renamed = [[_renamed(clip, names) for clip in corpus] for corpus in corpora]
        if tied := [clip for corpus in renamed for clip in corpus if clip.votes and not clip.label]:
            log.info(f"{len(tied)} clips have tied votes, and so no label: {some(tied, 3)}")
        return renamed, changes

    def _meanings(self, written: Collection[Written], classes: Collection[str]) -> dict[Written, str | None]:
        rules = {_rule_key(old): new for old, new in {**self.inherited, **self.given}.items()}
        labels = defaultdict(set)
        for origin, _, label in written:
            labels[origin].add(label)
        own_rules = {
            origin: {
                label_key(old): new
                for old, new in own_label_map(origin).items()
                if origin not in KNOWN or old not in classes
            }
            for origin in labels
        }
        meant: dict[Written, str | None] = {}
        for origin, corpus, label in written:
            decoded = own_rules[origin].get(label_key(label))
            keys = [_rule_key(prefix + name) for name in (label, decoded or label) for prefix in (f"{corpus}/", "")]
            matches = [key for key in keys if key in rules]
            self._met.update(matches)
            new = rules[matches[0]] if matches else decoded
            if new:
                meant[origin, corpus, label] = None if fold(new) in ("unlabelled", "unlabeled") else new
            else:
                blank = label_key(label) not in classes and _means_unlabelled(label, labels[origin], origin)
                meant[origin, corpus, label] = None if blank else label
        unused = [old for old in self.given if _rule_key(old) not in self._met]
        require(
            not unused,
            f"The label map renames {some(unused)}, which no corpus has. The labels are: "
            f"{some(sorted({f'{corpus}/{label}' for _, corpus, label in written}), 30)}.",
        )
        return meant


def _rule_key(old: str) -> tuple[str, str]:
    corpus, _, label = old.rpartition("/")
    return fold(corpus), label_key(label)


def _means_unlabelled(label: str, others: Collection[str], origin: str) -> bool:
    """-1 is the usual mark of a missing class index, but it is also a point on a sentiment scale."""
    if fold(label) not in UNLABELLED or parse_number(label) is None:
        return fold(label) in UNLABELLED
    numbers = {number for other in others if (number := parse_number(other)) is not None}
    require(
        numbers != {-1, 0, 1},
        f"{origin} has the labels -1, 0 and 1, where -1 may be a class or no label. Say which: "
        f"--data.label_map={label}=negative or --data.label_map={label}=unlabelled",
    )
    return min(numbers) == -1 and numbers != {-1, 1}


def _changes(names: Mapping[Written, str | None]) -> dict[str, str]:
    """A label goes with its corpus's name where corpora read it differently."""
    readings = defaultdict(set)
    for (_, _, old), new in names.items():
        readings[fold(old)].add(new)
    return {
        fold(old) if len(readings[fold(old)]) == 1 else f"{corpus}/{fold(old)}": new or "unlabelled"
        for (_, corpus, old), new in sorted(names.items())
        if fold(old) != fold(new or "unlabelled")
    }


def _renamed(clip: Clip, names: Mapping[Written, str | None]) -> Clip:
    votes: dict[str, float] = defaultdict(int)
    for old, count in clip.votes.items():
        if count and (new := names[clip.origin, clip.corpus, old]):
            votes[new] += count
    winners = [name for name, count in votes.items() if count == max(votes.values())]
    majority = winners[0] if len(winners) == 1 else None
    label = names[clip.origin, clip.corpus, clip.label] if clip.label else None
    return replace(clip, label=label or majority, votes=dict(votes))
