"""Everything that a check finds out about some corpora."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

from ssl_ser.checking import consistency
from ssl_ser.checking.listening import Heard, listen
from ssl_ser.corpora.catalog import listing_of, read_corpora, with_folder_labels
from ssl_ser.corpora.problems import Problem, collecting
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.classes import usual_classes
from ssl_ser.data.clips import Clip
from ssl_ser.data.folds import OVERRIDE
from ssl_ser.data.label_map import LabelMap
from ssl_ser.data.people import collections, identify
from ssl_ser.errors import some

UNLABELLED, NO_SPEAKER = "(unlabelled)", "(no speaker)"


@dataclass
class Inventory:
    """The counts are of the clips that could be read."""

    name: str
    heard: list[Heard]

    def __post_init__(self) -> None:
        self.readable = [own for own in self.heard if own.info]
        self.clips = [own.clip for own in self.readable]
        self.seconds = [clip.samples / SAMPLE_RATE for clip in self.clips]
        self.classes = sorted(usual_classes(self.clips))
        self.labels = Counter(clip.label or UNLABELLED for clip in self.clips)
        self.by_speaker: dict[str, Counter[str]] = defaultdict(Counter)
        for clip in self.clips:
            self.by_speaker[clip.speaker or NO_SPEAKER][clip.label or UNLABELLED] += 1
        self.speakers = sorted(self.by_speaker.keys() - {NO_SPEAKER}, key=lambda name: (len(name), name))
        self.splits = Counter(clip.targets.get("test_set", clip.split) for clip in self.clips if clip.split)
        infos = [own.info for own in self.heard if own.info]
        self.rates, self.channels = Counter(own.rate for own in infos), Counter(own.channels for own in infos)
        self.codecs = Counter(own.codec for own in infos)

    def notes(self) -> Iterator[str]:
        """What bears on training, but is no clip's fault."""
        if not self.classes and self.clips and (further := list(self.clips[0].targets)) and self.clips[0].line:
            yield (
                f"No column was taken for the label. If one of {some(further)} is, rename it, or say so in a "
                f"description: columns: {{label: {further[0]}}}"
            )
        if self.classes and len(self.speakers) < 3 and not {"validation", "test"} <= {c.split for c in self.clips}:
            yield (
                f"With {len(self.speakers) or 'no'} named speakers, training, validation and test speakers cannot be "
                f"kept apart. To train on this corpus alone, name three or more, or {OVERRIDE}."
            )
        if alike := [name for name in self.speakers if name.startswith("0") and name.lstrip("0") in self.speakers]:
            yield (
                f"Speakers {some(alike)} also occur without their zeros, which spreadsheets drop. They are counted "
                "apart, but kept on one side of a split. If they are the same people, write each id one way."
            )
        voices = Counter(label for name in self.speakers for label in self.by_speaker[name])
        if len(self.speakers) > 1 and (lone := [name for name in self.classes if voices[name] == 1]):
            yield f"Only one speaker has {some(lone)}, so it cannot be both learned and tested. Record more speakers."
        if by_model := sum(clip.model_labelled for clip in self.clips):
            yield f"{by_model} clips are model-labelled. Runs learn from them, but never validate or test on them."
        if narrow := [own.clip for own in self.readable if own.narrowband and "silent" not in own.faults]:
            yield (
                f"{len(narrow)} clips are narrowband, with nothing above 4 kHz ({some(narrow, 2)}). "
                "Train on such audio if the model is to score it."
            )
        if mixed := sum(own.info.channels > 1 and own.clip.channel is None for own in self.heard if own.info):
            yield f"{mixed} clips have several channels, which are mixed. If each is one party, add a `channel` column."


def check(specs: Sequence[str], label_map: LabelMap) -> tuple[list[Inventory], list[Problem]]:
    """Each corpus as training would read it, and every problem, in the order of the rows."""
    with collecting() as problems:
        listings = read_corpora([with_folder_labels(spec) for spec in specs])
    corpora, _ = label_map.apply([list(map(Clip.unread, listing)) for listing in listings])
    clips = [clip for corpus in corpora for clip in corpus]
    clips = identify(clips, collections(clips))
    order = sorted(range(len(clips)), key=lambda i: clips[i].place())
    heard = [own for _, own in sorted(zip(order, listen([clips[i] for i in order]), strict=True))]
    faults = chain(
        ((own.clip, *fault) for own in heard for fault in own.faults.items()),
        # All silence is alike, and all of it is listed already.
        consistency.copies([own.clip for own in heard if own.info and not own.faults.keys() & {"silent", "too short"}]),
        *(find(clips) for find in (consistency.leaks, consistency.labels, consistency.ratings)),
    )
    listing = cache(listing_of)
    problems += (Problem(kind, listing(clip.origin), clip.line, str(clip), message) for clip, kind, message in faults)
    by_corpus = defaultdict(list)
    for own in heard:
        by_corpus[own.clip.corpus].append(own)
    inventories = [Inventory(name, own) for name, own in by_corpus.items()]
    return inventories, sorted(problems, key=lambda problem: (problem.origin, problem.line or 0, problem.file))
