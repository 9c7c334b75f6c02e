"""What the speed benchmarks run on, with no network: encoders with random weights, and files of speech-like sound."""

from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers

from ssl_ser.corpora.synthesis import RATE, Style, Voice, speak
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.models.folder import save_model
from ssl_ser.models.heads import ClassHead
from ssl_ser.models.layer_pooling import WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import Mean
from ssl_ser.storage import write_csv

CLASSES = ["angry", "happy", "neutral", "sad"]
_SHAPES = {"tiny": (32, 2, 2), "base": (768, 12, 12), "large": (1024, 24, 16)}  # width, layers, heads
_WHISPER_SHAPES = {"tiny": (32, 2, 2), "base": (512, 6, 8), "large": (1280, 32, 20)}


def write_encoder(folder: Path, family: str, size: str) -> Path:
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    if family == "whisper":
        width, layers, heads = _WHISPER_SHAPES[size]
        shape = {"d_model": width, "encoder_layers": layers, "encoder_attention_heads": heads}
        shape |= {"encoder_ffn_dim": 4 * width, "decoder_layers": 0}
    else:
        width, layers, heads = _SHAPES[size]
        shape = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads}
        shape |= {"intermediate_size": 4 * width, "conv_dim": [8 if size == "tiny" else 512] * 7, "layerdrop": 0.0}
        shape |= {"do_stable_layer_norm": True, "feat_extract_norm": "layer"} if size == "large" else {}
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **shape)).save_pretrained(folder)
    return folder


def write_model(folder: Path, encoder: Path) -> Path:
    heads = [ClassHead("label", CLASSES)]
    save_model(EmotionModel(PretrainedEncoder(str(encoder)).load(), Mean(), WeightedLayers(), heads), folder, {})
    return folder


def conversational_lengths(count: int) -> np.ndarray:
    """Log-normal seconds with a mean of 4.5, about as in IEMOCAP."""
    return np.random.default_rng(0).lognormal(1.3, 0.65, count).clip(0.6, 20)


def write_corpus(folder: Path, seconds: np.ndarray, speakers: int = 10) -> Path:
    """16-bit WAV files in `audio`, no two alike, and their manifest."""
    (folder / "audio").mkdir(parents=True)
    random, rows = np.random.default_rng(len(seconds)), []
    talk = np.concatenate([speak(Voice(100 + 4 * take, 1, 0.1), Style(), random) for take in range(30)])
    for index, length in enumerate(seconds):
        wave = talk.take(random.integers(len(talk)) + np.arange(int(length * RATE)), mode="wrap")
        soundfile.write(folder / (name := f"audio/{index:06}.wav"), wave * random.uniform(0.5, 1.5), RATE)
        rows.append((name, CLASSES[index // speakers % len(CLASSES)], f"s{index % speakers}"))
    write_csv(folder / "labels.csv", [("path", "label", "speaker"), *rows])
    return folder
