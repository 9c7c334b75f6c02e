"""Recordings through the model, with decoding, the device and reporting all at work at once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import starmap
from typing import Any, NamedTuple

import torch

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch, fill
from ssl_ser.encoders.base import Encoder, Frames
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.encoders.fast.scoring_form import scoring_form
from ssl_ser.errors import require
from ssl_ser.inference.options import Options
from ssl_ser.inference.overlapping import one_behind, read_ahead
from ssl_ser.inference.recordings import Audio, OnError, Piece, Segment, Window, pieces
from ssl_ser.inference.workers import decoding, worker_count
from ssl_ser.models.hardware import DTYPES, Arriving, autocast, limit_kernel_caches, reuse_freed_memory
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.prediction import Prediction

_BATCH_SECONDS = {"cuda": 240, "other": 20}


class _Started(NamedTuple):
    """A batch that the device may still be working on."""

    outputs: Arriving
    embeddings: Arriving | None
    frames: Arriving | None
    lengths: list[int]


class Engine:
    def __init__(
        self, model: EmotionModel, device: torch.device, precision: str, workers: int | None, compile: bool | None
    ) -> None:
        require(workers is None or workers >= 0, f"The workers are {workers}. Give 0 or more.")
        limit_kernel_caches()
        reuse_freed_memory()
        self._model, self._device, self._precision, self._compile = model, device, precision, compile
        self._workers, self._seconds = worker_count(workers, device.type), 0.0

    def windows(
        self,
        recordings: Iterable[Audio | Segment],
        sample_rate: int | None,
        options: Options,
        on_error: OnError | None,
        embed: bool,
        frames_of: int | None,
    ) -> Iterator[Window]:
        def start(batch: list[Piece], frames: Frames | None) -> tuple[list[Piece], _Started | None]:
            return batch, frames and self._start(frames, embed, frames_of)

        batches = starmap(start, self.encoded(recordings, sample_rate, options, on_error))
        for batch, started in one_behind(batches) if self._device.type == "cuda" else batches:
            predictions = self._finish(started) if started else iter(())
            for window, wave in batch:
                if wave is not None:
                    prediction = replace(next(predictions), narrowband=window.prediction.narrowband)
                    window = window._replace(prediction=prediction.abstaining_below(options.threshold))
                yield window

    def encoded(
        self, recordings: Iterable[Audio | Segment], sample_rate: int | None, options: Options, on_error: OnError | None
    ) -> Iterator[tuple[list[Piece], Frames | None]]:
        least = max(own.least_samples for own in self._model.modules() if isinstance(own, Encoder))
        trim = self._model.trim_silence
        read = partial(pieces, options=options, sample_rate=sample_rate, trim=trim, least_samples=least)
        with decoding(read, recordings, on_error, self._workers) as found:
            for batch, audio in read_ahead(self._packed(found)):
                yield batch, self._encode(audio) if audio else None

    @cached_property
    def _encoder(self) -> Encoder:
        encoder = self._model.encoder
        return encoder if self._precision == "32" else scoring_form(encoder, DTYPES[self._precision])

    @cached_property
    def _transformers(self) -> list[SpeechEncoder]:
        return [own for own in self._encoder.modules() if isinstance(own, SpeechEncoder)]

    def _packed(self, found: Iterator[Piece]) -> Iterator[tuple[list[Piece], PackedBatch | None]]:
        budget = _BATCH_SECONDS.get(self._device.type, _BATCH_SECONDS["other"]) * SAMPLE_RATE
        for batch in fill(found, Piece.cost, budget):
            waves = [piece.wave for piece in batch if piece.wave is not None]
            audio = PackedBatch.of(waves) if waves else None
            if audio and self._device.type == "cuda":
                with torch.cuda.device(self._device):  # this thread has its own current device
                    audio.samples = audio.samples.pin_memory()
            yield batch, audio

    @torch.no_grad()
    def _encode(self, audio: PackedBatch) -> Frames:
        """A job's length is unknown beforehand, so it is taken to go on for as long again as it has run."""
        self._seconds += len(audio.samples) / SAMPLE_RATE
        for encoder in self._transformers:
            encoder.choose_compiling(self._compile, self._device, self._seconds)
        samples = audio.samples.to(self._device, non_blocking=self._device.type == "cuda")
        with autocast(self._device, self._precision):
            return self._encoder(PackedBatch(samples, audio.lengths))

    @torch.no_grad()
    def _start(self, frames: Frames, embed: bool, frames_of: int | None) -> _Started:
        embeddings = self._model.embed(self._model.time_pooling(frames))
        return _Started(
            Arriving(*self._model.outputs(embeddings)),
            Arriving(embeddings) if embed else None,
            None if frames_of is None else Arriving(frames.states[frames_of]),
            frames.lengths,
        )

    def _finish(self, started: _Started) -> Iterator[Prediction]:
        extras = {"embedding": started.embeddings.result()[0].unbind()} if started.embeddings else {}
        if started.frames:
            extras["frames"] = started.frames.result()[0].split(started.lengths)
        for row, prediction in enumerate(self._model.decode(started.outputs.result())):
            # Copies, or each would keep its whole batch in pinned memory.
            values: dict[str, Any] = {name: own[row].numpy().copy() for name, own in extras.items()}
            yield replace(prediction, **values) if values else prediction
