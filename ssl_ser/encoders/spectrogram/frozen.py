"""A trained autoencoder for another network's use: from an earlier run, or fitted to this run's audio."""

from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import fill
from ssl_ser.data.store import digest
from ssl_ser.encoders.architecture import MEL_HOP
from ssl_ser.encoders.base import TrainingAudio
from ssl_ser.encoders.spectrogram.autoencoder import Decoder, RecurrentAutoencoder, RecurrentEncoder
from ssl_ser.encoders.spectrogram.stem import sample_of
from ssl_ser.encoders.weights import MODEL_DESCRIPTION, MODEL_WEIGHTS, assign_tensors, read_description, read_tensors
from ssl_ser.errors import InputError, require
from ssl_ser.progress import progress_bar

_FORMAT = 1  # raise it whenever the same audio and settings would give other weights
_BATCH_SECONDS, _RATE, _WARMUP = 60, 3e-3, 0.1  # as in the spectrogram_autoencoder recipe


def load_autoencoder(checkpoint: str) -> RecurrentEncoder:
    run, remedy = Path(checkpoint).expanduser(), "Give the folder of a finished spectrogram_autoencoder run."
    folder = run / "model" if (run / "model").is_dir() else run
    require((folder / MODEL_DESCRIPTION).is_file(), f"--model.encoder.checkpoint {run} holds no model. {remedy}")
    settings = read_description(folder).get("encoder", {})
    require(
        settings.pop("class", None) == RecurrentEncoder.__name__,
        f"--model.encoder.checkpoint {run} holds a model that is not an autoencoder. {remedy}",
    )
    try:
        with torch.device("meta"):
            encoder = RecurrentEncoder(**settings)
    except TypeError as error:
        raise InputError(f"{folder / MODEL_DESCRIPTION} is damaged ({error}). {remedy}") from error
    tensors = {name.removeprefix("encoder."): own for name, own in read_tensors(folder / MODEL_WEIGHTS).items()}
    assign_tensors(encoder, tensors, folder)
    return encoder


def fit_autoencoder(source: RecurrentAutoencoder, steps: int, audio: TrainingAudio) -> RecurrentEncoder:
    """As with an earlier run, all seeds get the same weights. They are kept in the cache."""
    key = digest("autoencoder", _FORMAT, source.sizes, steps, audio.trim, sorted(clip.content for clip in audio.clips))
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        encoder = source.build(audio)
        if stored := audio.store.get(key):
            encoder.load_state_dict({name: torch.from_numpy(own) for name, own in stored.items()})
        else:
            _train(encoder, steps, audio)
            audio.store.put(key, {name: own.numpy() for name, own in encoder.state_dict().items()})
    return encoder


def _train(encoder: RecurrentEncoder, steps: int, audio: TrainingAudio) -> None:
    decoder = Decoder(encoder)
    parameters = [*encoder.parameters(), *decoder.parameters()]
    optimiser = torch.optim.AdamW(parameters, _RATE, fused=True)
    stems = map(encoder.stem, sample_of(audio, steps * _BATCH_SECONDS))
    batches = islice(_endless_batches([own for x, lengths in stems for own in x.split(lengths)]), steps)
    with progress_bar("Autoencoder", steps, "step") as bar:
        for step, clips in enumerate(batches):
            rise, fall = (step + 1) / (_WARMUP * steps), (1 - step / steps) / (1 - _WARMUP)
            optimiser.param_groups[0]["lr"] = _RATE * min(rise, fall, 1)
            pieces = encoder.cut(torch.cat(clips), [len(own) for own in clips])
            decoder.errors(encoder.codes(pieces), pieces).mean().backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            bar.update()


def _endless_batches(clips: list[Tensor]) -> Iterator[list[Tensor]]:
    order = chain.from_iterable(np.random.default_rng(number).permutation(len(clips)) for number in count())
    frames = min(_BATCH_SECONDS * SAMPLE_RATE / MEL_HOP, sum(map(len, clips)))
    return fill((clips[index] for index in order), len, frames)
