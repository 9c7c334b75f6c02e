"""Peak memory of `lightning predict` on stereo 8 kHz calls made of real speech, and the time that it takes to start.

python benchmarks/long_audio.py RUN SPEECH_FOLDER --minutes 10 120
"""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ssl_ser.corpora.audio_files import find_audio
from ssl_ser.data.audio import SAMPLE_RATE, read_audio


def write_call(path: Path, clips: list[Path], minutes: int) -> None:
    """Two parties take turns, over a faint hiss."""
    random, turns = np.random.default_rng(0), enumerate(cycle(clips))
    with soundfile.SoundFile(path, "w", 8000, 2, "ULAW") as call:
        while (remaining := minutes * 60 * 8000 - call.frames) > 0:
            turn, clip = next(turns)
            speech = soxr.resample(read_audio(clip), SAMPLE_RATE, 8000) / 2
            samples = random.normal(0, 1e-3, (len(speech) + 2000, 2))
            samples[: len(speech), turn // 3 % 2] += speech
            call.write(samples[:remaining])


def measure(*arguments: object) -> tuple[float, float]:
    """Processor seconds, and peak memory in MB (on Linux), of a Python process."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("speech", type=Path)
    parser.add_argument("--minutes", type=int, nargs="*", default=[10, 120])
    options = parser.parse_args()
    clips, predict = find_audio(options.speech), ("-m", "ssl_ser", "predict", options.model)
    for name, command in (("import torch", ("-c", "import torch")), ("one clip", (*predict, clips[0]))):
        print(f"{name}: {min(measure(*command)[0] for _ in range(3)):.2f} s", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for minutes in options.minutes:
            write_call(call := Path(folder, "call.wav"), clips, minutes)
            seconds, peak = measure(*predict, call, "--channel", "each", "--output", Path(folder, "scores.csv"))
            print(f"{minutes} minutes: {seconds:.0f} s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
