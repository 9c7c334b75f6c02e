"""One spelling for each class."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

# Letters and numbers mean different things in different corpora, so only each corpus's own reader decodes them.
_SYNONYMS = {
    "angry": ("anger", "ang"),
    "bored": ("boredom",),
    "calm": (),
    "contempt": (),
    "disgusted": ("disgust", "dis"),
    "excited": ("exc",),
    "fearful": ("fear", "fea"),
    "frustrated": ("frustration", "fru"),
    "happy": ("happiness", "hap", "joy"),
    "neutral": ("neu",),
    "sad": ("sadness",),
    "surprised": ("surprise", "sur"),
}
_KNOWN = {spelling: label for label, synonyms in _SYNONYMS.items() for spelling in (label, *synonyms)}


def fold(text: str) -> str:
    """The form in which two typings of one name are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def label_key(text: str) -> str:
    """The form in which two names of one class are equal."""
    return _standard_name(text) or fold(text)


def commonest_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the most frequent way of typing it."""
    counts = Counter(names)
    chosen: dict[str, str] = {}
    return {name: chosen.setdefault(fold(name), name) for name in sorted(counts, key=lambda n: (-counts[n], n))}


def label_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map known emotions to their standard names, and any other class to its commonest spelling."""
    return {name: _standard_name(name) or usual for name, usual in commonest_spellings(labels).items()}


def _standard_name(text: str) -> str | None:
    return _KNOWN.get(fold(text).rstrip("."))
