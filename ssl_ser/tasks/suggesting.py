"""Active and cooperative learning: a person labels what the model is unsure of, and the model what it is sure of."""

import heapq
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from ssl_ser.corpora.catalog import read_corpora
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.audio import SAMPLE_RATE, audio_info
from ssl_ser.data.clips import MAX_SECONDS, Clip, measure
from ssl_ser.data.labelling import Labelled, write_manifest
from ssl_ser.data.people import collections, identify, namesakes
from ssl_ser.data.spans import read_span
from ssl_ser.data.splits import Splits
from ssl_ser.errors import InputError, require
from ssl_ser.inference.recognizer import Recognizer
from ssl_ser.inference.recordings import Segment
from ssl_ser.inference.selection import SHORTLIST, choose_diverse, doubt
from ssl_ser.models.folder import find_model
from ssl_ser.models.prediction import Prediction
from ssl_ser.progress import progress_bar
from ssl_ser.tasks.run_folder import RunFolder

log = logging.getLogger(__name__)

TO_LABEL, MODEL_LABELLED = "to_label.csv", "model_labelled.csv"
MAX_COUNT = 5000


@dataclass
class Suggestions:
    to_label: list[Labelled]
    model_labelled: list[Labelled]
    scored: int
    failures: list[str]


def suggest(
    model: str | os.PathLike[str],
    corpora: Sequence[str],
    output: str | os.PathLike[str],
    count: int = 100,
    confidence: float = 0.8,
    domain: str | None = None,
    adapt: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Suggestions:
    """Write `count` clips to label, and the others that reach `confidence`. `adapt` standardises with their audio."""
    output = Path(output).expanduser()
    require(0 <= count <= MAX_COUNT, f"--count must be 0 to {MAX_COUNT}.")
    require(0 <= confidence <= 1, "--confidence is a probability, from 0 to 1.")
    for path in (output / TO_LABEL, output / MODEL_LABELLED):
        require(not path.exists(), f"{path} exists, and may hold someone's labels. Choose another --output_dir.")
    require(output.is_dir() or not output.exists(), f"{output} is a file. Give --output_dir a folder.")
    clips = _open_questions(corpora, RunFolder(find_model(model).absolute().parent).splits())
    recognizer, failures = Recognizer.load(model, domain, device, precision), dict[str, None]()
    require(recognizer.labels, "Suggesting takes a model with emotion classes, and this one has none.")
    if adapt:
        recognizer.adapt(map(_segment, clips), on_error=lambda error: failures.setdefault(str(error)))

    guesses: list[Labelled] = []
    shortlist: list[tuple[float, int, np.ndarray | None]] = []  # a heap, so that few embeddings are ever held
    for clip, prediction in _scored(recognizer, clips, failures):
        heapq.heappush(shortlist, (doubt(prediction), len(guesses), prediction.embedding))
        if len(shortlist) > SHORTLIST * count:
            heapq.heappop(shortlist)
        guesses.append(Labelled(replace(clip, label=prediction.label), max(prediction.probabilities.values())))
    require(guesses, f"There is no speech to score in {len(clips)} recordings. {next(iter(failures), '')}")
    chosen = []
    if shortlist:
        doubts, places, embeddings = (np.array(own) for own in zip(*shortlist, strict=True))
        chosen = places[choose_diverse(embeddings, doubts, count)].tolist()

    asked = set(chosen)
    to_label = [Labelled(replace(guesses[place].clip, label=None)) for place in chosen]  # a guess would sway the person
    sure = [own for place, own in enumerate(guesses) if place not in asked and (own.confidence or 0) >= confidence]
    for name, rows in ((TO_LABEL, to_label), (MODEL_LABELLED, sure)):
        if rows:
            write_manifest(output / name, rows)
    return Suggestions(to_label, sure, len(guesses), list(failures))


def _open_questions(corpora: Sequence[str], trained: Splits | None) -> list[Clip]:
    """The clips that have no label yet, less those that the model's run learned from or holds out."""
    clips = []
    for listing in read_corpora(corpora):
        unlabelled = [own for own in listing if own.model_labelled or not (own.label or own.votes)]
        if not unlabelled:
            log.info(f"Every clip of {listing[0].corpus} has a label. They are treated as if they had none.")
        clips += [replace(Clip.unread(own), label=None) for own in unlabelled or listing]
    if trained is None:
        log.warning("This model folder has no run around it, so its test speakers cannot be left out.")
        return clips
    held_out = trained.validation + trained.test
    everyone = identify(held_out + clips, collections(held_out + clips))
    held_out, clips = everyone[: len(held_out)], everyone[len(held_out) :]
    people, ids = {own.person for own in held_out} - {None}, set(namesakes(held_out, clips))
    known = {own.content: "are labelled" for own in trained.train if own.label and not own.model_labelled}
    known |= {own.content: "are held out" for own in held_out}
    lengths = {round(own.samples / SAMPLE_RATE, 1) for own in trained.train + held_out}

    def reason_for(clip: Clip) -> str | None:
        if not trained.allow_speaker_overlap and (clip.person in people or clip.speaker in ids):
            return "have the ids of speakers who are held out"
        return known.get(_content(clip, lengths))

    reasons = [(clip, reason_for(clip)) for clip in clips]
    for reason, number in Counter(reason for _, reason in reasons if reason).items():
        log.info(f"Leaving out {number} clips that {reason} in the model's run.")
    remaining = [clip for clip, reason in reasons if not reason]
    require(remaining, "The model's run has labels for all these clips, or holds them out. Give other audio.")
    return remaining


def _scored(
    recognizer: Recognizer, clips: Sequence[Clip], failures: dict[str, None]
) -> Iterator[tuple[Utterance, Prediction]]:
    """A long recording becomes a clip for each window of speech."""
    windows = recognizer.stream(
        map(_segment, clips), embed=True, one_row=True, on_error=lambda own: failures.setdefault(str(own))
    )
    with progress_bar("Scoring", len(clips), "recording") as bar:
        for index, own in groupby(windows, lambda window: window.recording):
            clip = clips[index]
            for _, start, end, prediction, _ in own:
                if prediction.status == "ok":
                    is_whole = _seconds(clip) <= MAX_SECONDS
                    yield clip if is_whole else replace(clip, start=round(start, 3), end=round(end, 3)), prediction
            bar.update()


def _segment(clip: Clip) -> Segment:
    return Segment(clip.path, clip.start, clip.end, clip.channel, clip.raw)


def _seconds(clip: Clip) -> float:
    return (clip.end or audio_info(clip.path, clip.raw).seconds) - (clip.start or 0)


def _content(clip: Clip, lengths: set[float]) -> str:
    """Its digest, if it is about as long as a clip that it could be a copy of."""
    with suppress(InputError):  # scoring will name it
        seconds = _seconds(clip)
        if any(round(seconds + error, 1) in lengths for error in (-0.1, 0, 0.1)):
            return measure(read_span(clip, clip.start, clip.end))[0].hex()
    return ""
