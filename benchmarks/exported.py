"""The speed of an export on one core, beside `Recognizer` and transformers, one clip at a time.

python benchmarks/exported.py RUN EXPORT_FOLDER SPEECH_FOLDER
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers

from ssl_ser import Recognizer
from ssl_ser.corpora.audio_files import find_audio
from ssl_ser.data.audio import SAMPLE_RATE, read_audio
from ssl_ser.encoders.weights import read_description

Scorer = Callable[[np.ndarray], object]


def exported(path: Path) -> Scorer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda wave: session.run(None, {"waveform": wave[None]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "export", "speech"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    waves = [read_audio(path) for path in random.Random(0).sample(find_audio(options.speech), 12)]
    recognizer = Recognizer.load(options.model, device="cpu", precision="32")
    scorers: dict[str, Scorer] = {"Recognizer": lambda wave: recognizer.predict(wave, SAMPLE_RATE)}
    scorers |= {path.name: exported(path) for path in options.export.glob("*.onnx")}
    if not (shape := recognizer.model.encoder.shape).is_whisper:  # transformers pads Whisper's clips to 30 s
        checkpoint = read_description(recognizer.folder)["provenance"]["pretrained_encoder"]
        reference = transformers.AutoModel.from_pretrained(checkpoint, num_hidden_layers=shape.num_hidden_layers)
        scorers["transformers"] = lambda wave: reference(torch.from_numpy(wave)[None], output_hidden_states=True)
    # The scorers take turns, so that other load on the machine slows them alike.
    seconds = np.zeros((2, len(waves), len(scorers)))
    for repeat, clip, index in np.ndindex(seconds.shape):
        began = time.process_time()
        list(scorers.values())[index](waves[clip])
        seconds[repeat, clip, index] = time.process_time() - began
    for name, spent in zip(scorers, seconds.min(0).sum(0), strict=True):
        print(f"{name}: {sum(map(len, waves)) / SAMPLE_RATE / spent:.1f} s of audio a second")


if __name__ == "__main__":
    main()
