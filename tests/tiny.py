"""Tiny random encoders and corpora, made on the spot."""

import csv
from itertools import product

import numpy as np
import soundfile
import torch

from ssl_ser.data.clips import Clip

FAMILIES = ("wav2vec2", "hubert", "wavlm")
LAYOUTS = ("base", "large")  # GroupNorm and post-norm layers; LayerNorm and pre-norm layers
PITCHES = {"angry": 900, "happy": 2400, "sad": 200}


def reference_encoder(family="wav2vec2", layout="base", **overrides):
    """A transformers model in which no tensor is left at a neutral 0 or 1."""
    large = layout == "large"
    settings = {
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "intermediate_size": 48,
        "conv_dim": (16,) * 7,
        "num_conv_pos_embeddings": 16,
        "num_conv_pos_embedding_groups": 4,
        "num_buckets": 32,
        "max_bucket_distance": 40,
        "feat_extract_norm": "layer" if large else "group",
        "do_stable_layer_norm": large,
        "conv_bias": large,
    }
    return _random_model(family, settings | overrides)


def reference_whisper(**overrides):
    sizes = {"layers": 3, "attention_heads": 4, "ffn_dim": 48}
    settings = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    return _random_model("whisper", settings | tokens | {"d_model": 32, "vocab_size": 8} | overrides)


def _random_model(family, settings):
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **settings))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model.eval()


def save_encoder(model, folder, normalise=True):
    import transformers

    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise).save_pretrained(folder)
    return str(folder)


def waves(*lengths, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [0.1 * (i + 1) * torch.randn(n, generator=generator) + 0.05 * i for i, n in enumerate(lengths)]


def tone(pitch, seconds, random, noise=0.005):
    """It alternates with a fixed chord, since GroupNorm would erase the spectrum of a steady sound."""
    time = np.arange(int(seconds * 16000)) / 16000
    chord = sum(np.sin(2 * np.pi * own * time) for own in (310, 1330, 3170, 6010)) / 2
    sound = np.where(time % 0.1 < 0.08, np.sin(2 * np.pi * pitch * time), chord)
    return 0.3 * sound + noise * random.normal(size=len(time))


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def tone_corpus(folder, speakers=6, takes=2, seed=0, pitches=PITCHES, noise=0.005):
    """A manifest of tones whose pitch gives the class away."""
    folder.mkdir(parents=True, exist_ok=True)
    random, rows = np.random.default_rng(seed), []
    for speaker, (index, (label, pitch)), take in product(range(speakers), enumerate(pitches.items()), range(takes)):
        name = f"{speaker}_{index}_{take}.wav"
        soundfile.write(folder / name, tone(pitch, random.integers(3, 7) / 10, random, noise), 16000)
        rows.append(
            {
                "path": name,
                "label": label,
                "speaker": f"{folder.name}{speaker}",
                "sex": "fm"[speaker % 2],
                "arousal": round(pitch / 600 + random.normal(0, 0.05), 3),
            }
        )
    return write_rows(folder / f"{folder.name}.csv", rows)


def clip(name, speaker=None, label=None, corpus="c", samples=16000, **fields):
    """A clip with no file behind it."""
    fields = {"content": name, "person": speaker and f"{corpus}/{speaker}", "origin": f"/{corpus}.csv"} | fields
    return Clip(path=f"/{corpus}/{name}.wav", corpus=corpus, speaker=speaker, label=label, samples=samples, **fields)


def speech_folder(folder, count, seed=0):
    """Unlabelled clips of about a second, each a run of a few tones."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for i in range(count):
        notes = [tone(random.choice(list(PITCHES.values())), random.uniform(0.4, 0.7), random) for _ in range(2)]
        soundfile.write(folder / f"{i}.wav", np.concatenate(notes), 16000)
    return folder
