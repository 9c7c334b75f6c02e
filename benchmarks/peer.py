"""The same jobs with transformers, as a careful user would write them: SDPA, fused AdamW, loading in worker processes.

`speed.py` runs this. A batch's padded length stays within the same budget of seconds that ssl-ser gets.
"""

import argparse
import csv
import json
import os
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers.models.wav2vec2.modeling_wav2vec2 import _compute_mask_indices, _sample_negative_indices

RATE = 16000
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WORKERS = min(14, os.cpu_count() - 1) if DEVICE.type == "cuda" else 0


def groups(files, budget, order):
    """`sorted` is transformers' best case on a GPU, `random` its default, and `singly` often its best on a CPU."""
    lengths, found, longest = [soundfile.info(file).frames for file in files], [[]], 0
    for index in np.argsort(lengths) if order == "sorted" else np.random.default_rng(0).permutation(len(files)):
        longest = max(longest, lengths[index])
        if found[-1] and (order == "singly" or (len(found[-1]) + 1) * longest > budget * RATE):
            found.append([])
            longest = lengths[index]
        found[-1].append(index)
    return found


def loader(files, options, labels=None, collate=None, shuffle=False):
    def padded(waves):
        waves = [torch.from_numpy((wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)) for wave in waves]
        mask = pad_sequence([torch.ones(len(wave), dtype=torch.long) for wave in waves], True)
        return {"input_values": pad_sequence(waves, True)} | ({"attention_mask": mask} if len(waves) > 1 else {})

    def read(group):
        batch = (collate or padded)([soundfile.read(files[index], dtype="float32")[0] for index in group])
        return batch | ({"labels": torch.tensor([labels[index] for index in group])} if labels else {})

    settings = {"num_workers": WORKERS, "pin_memory": WORKERS > 0, "persistent_workers": WORKERS > 0}
    return DataLoader(groups(files, options.seconds, options.order), None, shuffle, collate_fn=read, **settings)


def run(model, batch, options, **more):
    dtype = {"32": None, "bf16": torch.bfloat16, "16": torch.float16}[options.precision]
    with torch.autocast(DEVICE.type, dtype, enabled=dtype is not None):
        return model(**{name: own.to(DEVICE, non_blocking=True) for name, own in batch.items()}, **more)


def classifier(options):
    settings = {"num_labels": 4, "use_weighted_layer_sum": True, "apply_spec_augment": False}
    return transformers.AutoModelForAudioClassification.from_pretrained(options.model, **settings).to(DEVICE)


def audio_files(options):
    return sorted((options.corpus / "audio").iterdir())


@torch.inference_mode()
def score(options):
    model = classifier(options).eval()
    rows = [run(model, batch, options).logits.float().softmax(1) for batch in loader(audio_files(options), options)]
    with options.output.open("w") as file:
        csv.writer(file).writerows(torch.cat(rows).tolist())


@torch.inference_mode()
def embed(options):
    model, collate = transformers.AutoModel.from_pretrained(options.model).eval(), None
    if model.config.model_type == "whisper":
        model, extractor = model.encoder, transformers.WhisperFeatureExtractor()

        def collate(waves):
            return {"input_features": extractor(waves, sampling_rate=RATE, return_tensors="pt").input_features}

    model.to(DEVICE)
    batches = loader(audio_files(options), options, collate=collate)
    states = (run(model, batch, options, output_hidden_states=True).hidden_states for batch in batches)
    np.savez(options.output, torch.cat([torch.cat([x.float().mean(1) for x in own], 1) for own in states]).cpu())


def onnx(options):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(options.model, settings)
    waves = (soundfile.read(file, dtype="float32")[0] for file in audio_files(options))
    np.savetxt(options.output, [session.run(["probabilities"], {"waveform": wave[None]})[0][0] for wave in waves])


class LowRank(torch.nn.Module):
    """peft's adapters do nothing in WavLM, whose attention reads the weights directly."""

    def __init__(self, width, rank=8):
        super().__init__()
        self.down = torch.nn.Parameter(torch.randn(rank, width) / width**0.5)
        self.up = torch.nn.Parameter(torch.zeros(width, rank))

    def forward(self, weight):
        return weight + 2 * self.up @ self.down


def trainable(options):
    if options.tuned == "contrastive":
        model = transformers.Wav2Vec2ForPreTraining.from_pretrained(options.model)
    else:
        model = classifier(options)
    model.freeze_feature_encoder()
    layers = model.base_model.encoder.layers
    if options.tuned in ("top", "lora"):
        model.base_model.requires_grad_(False)
    if options.tuned == "top":
        layers[-2:].requires_grad_(True)
    for linear in (own for layer in layers for own in (layer.attention.q_proj, layer.attention.v_proj)):
        if options.tuned == "lora":
            parametrize.register_parametrization(linear, "weight", LowRank(linear.in_features).to(DEVICE))
    return model.to(DEVICE)


def hidden_spans(model, batch):
    samples = batch.get("attention_mask", torch.ones_like(batch["input_values"], dtype=torch.long))
    shape = len(samples), int(model._get_feat_extract_output_lengths(samples.shape[1]))
    mask = _compute_mask_indices(shape, 0.65, 10, model._get_feature_vector_attention_mask(shape[1], samples), 2)
    negatives = torch.from_numpy(_sample_negative_indices(shape, 100, mask)).long()
    return batch | {"mask_time_indices": torch.from_numpy(mask), "sampled_negative_indices": negatives}


def train(options):
    """On the split of ssl-ser's run, with a validation and a checkpoint after each epoch, and a test at the end."""
    clips = [json.loads(line) for line in options.splits.read_text().splitlines()]
    classes, model, pretext = (
        sorted({clip["label"] for clip in clips}),
        trainable(options),
        options.tuned == "contrastive",
    )
    weights = [own for own in model.parameters() if own.requires_grad]
    optimiser, loaders = torch.optim.AdamW(weights, 5e-5, fused=True), {}
    scaler = torch.amp.GradScaler(enabled=options.precision == "16")
    for role in ("train", "validation", "test"):
        own = [clip for clip in clips if clip["role"] == role]
        labels = None if pretext else [classes.index(clip["label"]) for clip in own]
        loaders[role] = loader([clip["path"] for clip in own], options, labels, shuffle=role == "train")

    def losses(role):
        model.train(role == "train")
        for batch in loaders[role]:
            with torch.set_grad_enabled(role == "train"):
                loss = run(model, hidden_spans(model, batch) if pretext else batch, options).loss
            yield loss

    for _ in range(options.epochs):
        for loss in losses("train"):
            scaler.scale(loss).backward()
            scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
        torch.save([sum(losses("validation")), weights, optimiser.state_dict()], options.output)
    if not pretext:
        sum(losses("test")).item()


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["score", "embed", "onnx", "train"])
    for name in ("model", "corpus", "output", "splits"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("order", "precision", "tuned"):
        parser.add_argument(f"--{name}")
    for name in ("seconds", "epochs"):
        parser.add_argument(f"--{name}", type=int)
    options = parser.parse_args(arguments)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    globals()[options.job](options)
