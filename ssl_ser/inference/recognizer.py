"""The Python API for scoring."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple, Self, overload

import numpy as np
import torch
from torch import Tensor

from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE, convert_array, read_audio
from ssl_ser.data.clips import MAX_SECONDS
from ssl_ser.data.packing import PackedBatch, fill, on_device
from ssl_ser.encoders.encoder import Frames
from ssl_ser.errors import InputError, require
from ssl_ser.models.folder import load_model
from ssl_ser.models.hardware import autocast, choose_device, choose_precision
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.prediction import Prediction
from ssl_ser.models.standardiser import MIN_CLIPS, Moments

Audio = str | os.PathLike[str] | np.ndarray | Tensor
ADAPTED = "adapted"
_SILENCE = 1e-4  # a span of amplitudes that 16-bit rounding alone can reach
_BATCH_SECONDS = {"cuda": 240, "other": 20}


class Window(NamedTuple):
    recording: int  # its position among those given
    start: float
    end: float
    prediction: Prediction


class _Piece(NamedTuple):
    recording: int
    offset: int
    wave: np.ndarray
    refusal: Prediction | None


class Recognizer:
    def __init__(self, model: EmotionModel, device: str = "auto", precision: str = "auto") -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device.type)
        self.model = model.to(self.device).eval()

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], domain: str | None = None, device: str = "auto", precision: str = "auto"
    ) -> Self:
        """Load a run folder or a model folder. `domain` picks the corpus whose statistics standardise the audio."""
        model = load_model(path)
        model.standardiser.choose(domain)
        return cls(model, device, precision)

    @property
    def labels(self) -> list[str]:
        return self.model.labels

    @property
    def domains(self) -> list[str]:
        return self.model.standardiser.domains

    @overload
    def predict(self, audio: Audio, sample_rate: int | None = None, embed: bool = False) -> Prediction: ...

    @overload
    def predict(
        self, audio: list[Any] | tuple[Audio, ...], sample_rate: int | None = None, embed: bool = False
    ) -> list[Prediction]: ...

    def predict(
        self, audio: Audio | Sequence[Audio], sample_rate: int | None = None, embed: bool = False
    ) -> Prediction | list[Prediction]:
        """Score a file, an array with its `sample_rate`, or a list of them. Clips last at most 30 s.

        With `embed`, each prediction also holds the embedding that it was made from.
        """
        single = isinstance(audio, str | np.ndarray | Tensor) or not isinstance(audio, Iterable)
        recordings: Any = [audio] if single else audio
        waves = (_short(_waveform(own, sample_rate), own) for own in recordings)
        predictions = [window.prediction for window in self.score_waveforms(waves, embed)]
        return predictions[0] if single else predictions

    def predict_windows(self, audio: Audio, sample_rate: int | None = None, embed: bool = False) -> list[Window]:
        """Score a recording of any length in equal windows of at most 30 s."""
        return list(self.score_waveforms([_waveform(audio, sample_rate)], embed))

    def score_waveforms(
        self, waves: Iterable[np.ndarray], embed: bool = False, frames_of: int | None = None
    ) -> Iterator[Window]:
        """Score 16 kHz mono waveforms lazily and in order, in shared batches. `frames_of` names a layer to keep."""
        states = self.model.encoder.state_count
        require(-states <= (frames_of or 0) < states, f"There is no layer {frames_of}. Choose 0 to {states - 1}.")
        require(
            not self.model.per_speaker or self.model.standardiser.default == ADAPTED,
            "This model is standardised for each speaker. Score one speaker at a time, and adapt to that speaker's "
            "audio first: --adapt AUDIO, or Recognizer.adapt.",
        )
        return self._windows(waves, embed, frames_of)

    def _windows(self, waves: Iterable[np.ndarray], embed: bool, frames_of: int | None) -> Iterator[Window]:
        for pieces, frames in self._encoded(waves):
            predictions = iter(self._predict(frames, embed, frames_of) if frames else ())
            for index, offset, wave, refusal in pieces:
                start, end = offset / SAMPLE_RATE, (offset + len(wave)) / SAMPLE_RATE
                yield Window(index, start, end, refusal or next(predictions))

    @torch.no_grad()
    def _predict(self, frames: Frames, embed: bool, frames_of: int | None) -> list[Prediction]:
        embeddings = self.model.embed(self.model.time_pooling(frames))
        predictions = self.model.predict(embeddings)
        extras = {"embedding": embeddings.cpu().unbind()} if embed else {}
        if frames_of is not None:
            extras["frames"] = frames.states[frames_of].cpu().split(frames.lengths)
        values: list[dict[str, Any]] = [
            {k: own[i].numpy() for k, own in extras.items()} for i in range(len(embeddings))
        ]
        return [replace(prediction, **own) for prediction, own in zip(predictions, values, strict=True)]

    def adapt(self, audio: Iterable[Audio], sample_rate: int | None = None) -> Self:
        """Standardise with the statistics of this unlabelled audio from now on. It should hold a mix of emotions."""
        require(not isinstance(audio, str | os.PathLike), "Adapting takes a list of files or arrays, not one path.")
        encoded = self._encoded(_waveform(own, sample_rate) for own in audio)
        batches = (self.model.time_pooling(frames) for _, frames in encoded if frames)
        each = (Moments.of(own, np.ones((1, len(own)), bool)) for own in batches)
        first = next(each, None)
        moments = first and reduce(add, each, first)
        if moments is None or moments.count.item() < MIN_CLIPS:
            raise InputError(f"Adapting takes at least {MIN_CLIPS} clips with sound in them. Give more audio.")
        self.model.standardiser.add_default(ADAPTED, moments)
        return self

    def _encoded(self, waves: Iterable[np.ndarray]) -> Iterator[tuple[list[_Piece], Frames | None]]:
        budget = _BATCH_SECONDS.get(self.device.type, _BATCH_SECONDS["other"]) * SAMPLE_RATE
        pieces = (piece for index, wave in enumerate(waves) for piece in _cut(index, wave))
        for batch in fill(pieces, lambda piece: len(piece.wave), budget):
            frames = None
            if usable := [piece.wave for piece in batch if piece.refusal is None]:
                audio = PackedBatch.of(usable, self.model.trim_silence)
                with torch.no_grad(), autocast(self.device, self.precision):
                    frames = self.model.encoder(PackedBatch(on_device(audio.samples, self.device), audio.lengths))
            yield batch, frames


def _waveform(audio: Audio, sample_rate: int | None) -> np.ndarray:
    if isinstance(audio, str | os.PathLike):
        return read_audio(audio)
    require(isinstance(audio, np.ndarray | Tensor), f"Audio is a path or a NumPy array, not {type(audio).__name__}.")
    if sample_rate is None:
        raise InputError("An array does not say its sample rate. Pass it, as in predict(array, sample_rate=16000).")
    return convert_array(audio.numpy(force=True) if isinstance(audio, Tensor) else audio, sample_rate)


def _short(wave: np.ndarray, audio: Audio) -> np.ndarray:
    require(
        len(wave) <= MAX_SECONDS * SAMPLE_RATE,
        f"{audio if isinstance(audio, str | os.PathLike) else 'The array'} lasts {len(wave) / SAMPLE_RATE:.1f} s, "
        f"and one prediction covers at most {MAX_SECONDS} s. Use predict_windows.",
    )
    return wave


def _cut(index: int, wave: np.ndarray) -> Iterator[_Piece]:
    count = max(1, -(-len(wave) // (MAX_SECONDS * SAMPLE_RATE)))
    for start, end in pairwise(len(wave) * i // count for i in range(count + 1)):
        part = wave[start:end]
        if len(part) < MIN_SAMPLES:
            yield _Piece(index, start, part, Prediction(status="too_short"))
        else:
            yield _Piece(index, start, part, Prediction(status="no_speech") if np.ptp(part) < _SILENCE else None)
