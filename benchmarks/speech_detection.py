"""Does the speech detector drop real speech? Clip by clip, and with the clips joined into a long recording.

python benchmarks/speech_detection.py emodb ravdess crema-d
"""

import argparse
import io
import random

import numpy as np
import soundfile
import soxr

from ssl_ser.corpora.catalog import read_corpora
from ssl_ser.corpora.channels import add_noise, limit_band
from ssl_ser.data.audio import SAMPLE_RATE, read_audio
from ssl_ser.inference.options import Options
from ssl_ser.inference.speech import holds_speech
from ssl_ser.inference.windows import cut

NOISE = np.random.default_rng(0)


def telephone(wave: np.ndarray, pause: int = 0, decibels: float = 5) -> np.ndarray:
    """The telephone band, white noise that far below the clip, and 8 kHz mu-law; then a pause of noise alone."""
    band, file = limit_band(wave, (300, 3400)), io.BytesIO()
    noisy = np.concatenate(
        [add_noise(band, decibels, NOISE), NOISE.normal(0, band.std() / 10 ** (decibels / 20), pause)]
    )
    soundfile.write(file, soxr.resample(noisy, SAMPLE_RATE, 8000).clip(-1, 1), 8000, "ULAW", format="WAV")
    return read_audio(file.getvalue())[: len(noisy)]


CONDITIONS = {
    "as recorded": lambda wave, pause=0: np.pad(wave, (0, pause)),
    "20 dB quieter": lambda wave, pause=0: np.pad(np.round(wave * 3276.8) / 32768, (0, pause)),
    "noisy telephone": telephone,
}


def energy_in_windows(waves: list[np.ndarray], condition: str) -> np.ndarray:
    """The share of each clip's clean energy that lies in scored windows, with 2 s between the clips."""
    heard = [CONDITIONS[condition](wave, 2 * SAMPLE_RATE).astype(np.float32) for wave in waves]
    scored = np.concatenate([np.full(own.last - own.first, own.status == "ok") for own in cut(heard, Options())])
    parts = np.split(scored, np.cumsum([len(own) for own in heard])[:-1])
    return np.array([np.average(p[: len(w)], weights=w**2 + 1e-20) for p, w in zip(parts, waves, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--clips", type=int, default=1500, help="the most of each corpus")
    options = parser.parse_args()
    print("corpus | condition | clips | no_speech | joined: mean energy kept | clips under 90%")
    for name in options.corpora:
        paths = [utterance.path for utterance in read_corpora([name])[0]]
        waves = [read_audio(path) for path in random.Random(0).sample(paths, min(len(paths), options.clips))]
        for condition, degrade in CONDITIONS.items():
            dropped = sum(not holds_speech(degrade(wave).astype(np.float32)) for wave in waves)
            kept = energy_in_windows(waves, condition)
            print(name, condition, len(waves), dropped, f"{kept.mean():.4f}", (kept < 0.9).sum(), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
