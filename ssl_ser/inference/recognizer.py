"""The Python API for scoring."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import reduce
from io import IOBase
from operator import add
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
import torch
from torch import Tensor

from ssl_ser.data.clips import MAX_SECONDS
from ssl_ser.errors import InputError, require
from ssl_ser.inference.engine import Engine
from ssl_ser.inference.inputs import PathLike, find_recordings
from ssl_ser.inference.options import Options
from ssl_ser.inference.recordings import Audio, OnError, Segment, Window, name_of
from ssl_ser.models.folder import describe, find_model, load_model
from ssl_ser.models.hardware import choose_device, scoring_precision
from ssl_ser.models.heads import ValueHead
from ssl_ser.models.layer_pooling import equaliser_of
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.prediction import Prediction
from ssl_ser.models.standardiser import MIN_CLIPS, Moments

ADAPTED = "adapted"


class Recognizer:
    """The methods' `options` are `channel`, `raw`, `window`, `detect_speech` and `threshold`: see `Options`."""

    def __init__(
        self,
        model: EmotionModel,
        device: str = "auto",
        precision: str = "auto",
        workers: int | None = None,
        compile: bool | None = None,
    ) -> None:
        self.device = choose_device("cpu" if (device, precision) == ("auto", "int8") else device)
        self.precision = scoring_precision(precision, self.device.type)
        self.model = model.to(self.device).eval()
        self.folder: Path | None = None  # where the model was loaded from
        self._engine = Engine(self.model, self.device, self.precision, workers, compile)

    @classmethod
    def load(
        cls,
        path: PathLike,
        domain: str | None = None,
        device: str = "auto",
        precision: str = "auto",
        workers: int | None = None,
        compile: bool | None = None,
    ) -> Self:
        """Load a run folder or a model folder. `domain` picks the corpus whose statistics standardise the audio.

        On a GPU, `workers` processes decode files, and the encoder is compiled once a job has proved long.
        """
        model = load_model(path)
        model.standardiser.choose(domain)
        recognizer = cls(model, device, precision, workers, compile)
        recognizer.folder = find_model(path).absolute()
        return recognizer

    @property
    def labels(self) -> list[str]:
        return self.model.labels

    @property
    def domains(self) -> list[str]:
        return self.model.standardiser.domains

    @property
    def scales(self) -> dict[str, tuple[float, float]]:
        """The range of each rating, such as arousal. Predictions are clipped to it."""
        return {head.column: (head.low, head.high) for head in self.model.heads if isinstance(head, ValueHead)}

    def fingerprint(self) -> str:
        """A digest of all that the scores depend on, besides the audio and the options."""
        running = hashlib.sha256(repr((describe(self.model), self.device.type, self.precision)).encode())
        for tensor in self.model.state_dict().values():
            # Every tensor is sampled, as training changes all of one or none of it, and reading them whole is slow.
            running.update(tensor.flatten()[:: 1 + tensor.numel() // 4096].cpu().numpy().tobytes())
        return running.hexdigest()

    @overload
    def predict(
        self, audio: Audio | Segment, sample_rate: int | None = None, embed: bool = False, **options: Any
    ) -> Prediction: ...

    @overload
    def predict(
        self, audio: list[Any] | tuple[Audio, ...], sample_rate: int | None = None, embed: bool = False, **options: Any
    ) -> list[Prediction]: ...

    def predict(
        self, audio: Any, sample_rate: int | None = None, embed: bool = False, **options: Any
    ) -> Prediction | list[Prediction]:
        """Score a file, its bytes, an array with its `sample_rate`, or a list of them. Clips last at most 30 s.

        With `embed`, each prediction also holds the embedding that it was made from.
        """
        require(
            options.get("channel") != "each" and options.get("window") is None,
            "predict gives one prediction a clip. For windows, or for each channel, use predict_windows.",
        )
        clips, predictions = list(_several(audio)), list[Prediction]()
        options["one_row"] = True
        for window in self.stream(clips, sample_rate, embed, **options):
            if window.recording < len(predictions) or window.end - window.start > MAX_SECONDS + 1e-6:
                clip = clips[window.recording]
                raise InputError(
                    f"One prediction covers at most {MAX_SECONDS} s, and "
                    f"{name_of(clip.audio if isinstance(clip, Segment) else clip)} is longer. Use predict_windows."
                )
            predictions.append(window.prediction)
        return predictions[0] if _is_single(audio) else predictions

    def predict_windows(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        embed: bool = False,
        segments: Iterable[tuple[float, float]] | None = None,
        **options: Any,
    ) -> list[Window]:
        """Score a recording of any length in windows over its speech, or in `segments` of (start, end) seconds."""
        spans: list[Any] = [(None, None)] if segments is None else list(segments)
        require(all(np.shape(own) == (2,) for own in spans), "Give segments as pairs of seconds: [(start, end), ...].")
        require(_is_single(audio), "predict_windows takes one recording. For several, use stream.")
        return list(self.stream([Segment(audio, *own) for own in spans], sample_rate, embed, **options))

    def predict_files(self, audio: Any = (), output: PathLike | None = None, **asked: Any) -> list[str]:
        """`lightning predict` for files and folders, with the arguments of `ScoringJob`. Returns the failures."""
        from ssl_ser.inference.job import ScoringJob

        return ScoringJob(audio, output, **asked).run(self)

    def stream(
        self,
        recordings: Audio | Iterable[Audio | Segment],
        sample_rate: int | None = None,
        embed: bool = False,
        frames_of: int | None = None,
        on_error: OnError | None = None,
        **options: Any,
    ) -> Iterator[Window]:
        """The windows of any number of recordings, lazily and in order. `frames_of` names a layer to keep.

        With `on_error`, a recording that cannot be read is reported to it, and gets the status `error`.
        """
        chosen, states = Options(**options), self.model.encoder.state_count
        layers = f"0 to {states - 1}" if states > 1 else "0, the only one"
        require(-states <= (frames_of or 0) < states, f"There is no layer {frames_of}. Choose {layers}.")
        require(self.labels or not chosen.threshold, "This model has no emotion classes. Leave the threshold out.")
        if not embed:
            self.require_heads()
        self.require_statistics()
        return self._engine.windows(_several(recordings), sample_rate, chosen, on_error, embed, frames_of)

    def export(self, folder: PathLike, int8: bool = False, check: Iterable[PathLike] | PathLike = ()) -> dict[str, Any]:
        """`lightning export`, with the statistics now in use. Returns what `export.json` holds."""
        from ssl_ser.inference.export.exporter import export_model
        from ssl_ser.inference.export.history import History

        self.require_heads()
        self.require_statistics()
        history, files = History.of(self.folder) if self.folder else History(), find_recordings(check)
        try:
            return export_model(self.model.cpu(), history, Path(folder).expanduser(), int8, files)
        finally:
            self.model.to(self.device)

    def require_heads(self) -> None:
        require(
            self.model.head_of,
            "This model was only pretrained, and predicts nothing. Train on labels first, with it as "
            "--model.encoder.checkpoint; or take its vectors with `lightning embed`.",
        )

    def require_statistics(self) -> None:
        require(
            not self.model.per_speaker or self.model.standardiser.default == ADAPTED,
            "This model is standardised for each speaker. Score one speaker at a time, and adapt to that speaker's "
            "audio first: --adapt AUDIO, or Recognizer.adapt.",
        )

    def adapt(
        self,
        audio: Iterable[Audio | Segment],
        sample_rate: int | None = None,
        on_error: OnError | None = None,
        **options: Any,
    ) -> Self:
        """Standardise with the statistics of this unlabelled audio from now on. It should hold a mix of emotions."""
        require(not _is_single(audio), "Adapting takes a list of files or arrays, not one path.")
        encoded = self._engine.encoded(audio, sample_rate, Options(**options), on_error)
        batches: Iterable[Tensor] = (self.model.time_pooling(frames) for _, frames in encoded if frames)
        if equaliser := equaliser_of(self.model.layer_pooling):
            batches = list(batches)  # quantiles take all the vectors, where moments take only sums
        each = (Moments.of(own, np.ones((1, len(own)), bool)) for own in batches)
        first = next(each, None)
        moments = first and reduce(add, each, first)
        if moments is None or moments.count.item() < MIN_CLIPS:
            raise InputError(f"Adapting takes at least {MIN_CLIPS} clips with speech in them. Give more audio.")
        self.model.standardiser.add_default(ADAPTED, moments)
        if equaliser:
            equaliser.adapt(self.model.standardiser(torch.cat(list(batches)), [ADAPTED]))
        return self


def _is_single(audio: object) -> bool:
    require(not isinstance(audio, IOBase), "Audio is a path, an array or a file's bytes. Give the open file's read().")
    return isinstance(audio, str | bytes | np.ndarray | Tensor | Segment) or not isinstance(audio, Iterable)


def _several(audio: Any) -> Iterable[Audio | Segment]:
    return [audio] if _is_single(audio) else audio
