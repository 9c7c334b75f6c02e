"""One spelling for each class."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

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
    "surprised": ("surprise", "sur", "ps", "pleasant surprise", "pleasant_surprise", "pleasant_surprised"),
}
_KNOWN = {spelling: label for label, synonyms in _SYNONYMS.items() for spelling in (label, *synonyms)}
# Someone listened, and no class fits. These clips are left out, whereas unlabelled ones remain as audio.
EXCLUDED = frozenset({"excluded", "xxx", "x", "other", "others", "oth", "no agreement", "no_agreement"})
UNLABELLED = frozenset({"unlabelled", "unlabeled", "-1", "-1.0", "-", "?", "n/a", "#n/a"})


@lru_cache(maxsize=2**16)
def fold(text: str) -> str:
    """The form in which two typings of one name are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def label_key(text: str) -> str:
    """The form in which two names of one class are equal."""
    return _standard_name(text) or fold(text)


def is_emotion(text: str) -> bool:
    return _standard_name(text) is not None


def is_code(text: str) -> bool:
    """A letter or a number, which means nothing outside its corpus."""
    return text.isascii() and (len(text) == 1 or text.isdigit())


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
