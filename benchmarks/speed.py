"""Time ssl-ser's encoder beside transformers, in one run.

    python benchmarks/speed.py [--family wavlm] [--job train] [--clips 1280]

Both sides get the same random base-size weights, clips, dropout, precision and budget of seconds, with frozen
convolutions, a weighted sum of all layers, mean pooling and fused AdamW. Clips are already on the device, so loading
is not timed. No network is needed.
"""

import argparse
import statistics
import tempfile
import time

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch.nn.utils.rnn import pad_sequence

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch, fill
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.models.hardware import autocast, choose_device, choose_precision
from ssl_ser.models.heads import ClassHead
from ssl_ser.models.layer_pooling import WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import Mean


def conversational_clips(count, device):
    """Log-normal durations with a mean of 4.5 s, about as in IEMOCAP."""
    seconds = np.random.default_rng(0).lognormal(1.3, 0.65, count).clip(0.6, 20)
    return [torch.randn(int(length * SAMPLE_RATE), device=device) for length in seconds]


def padded_batches(clips, budget, by_length):
    """Sorted batches are transformers' best case: the padded size of each stays within the budget."""
    if by_length:
        groups = [[]]
        for clip in sorted(clips, key=len):
            if groups[-1] and (len(groups[-1]) + 1) * len(clip) > budget:
                groups.append([])
            groups[-1].append(clip)
    else:
        groups = list(fill(clips, len, budget))
    masks = ([torch.ones_like(clip, dtype=torch.long) for clip in group] for group in groups)
    return [
        (pad_sequence(g, batch_first=True), pad_sequence(m, batch_first=True))
        for g, m in zip(groups, masks, strict=True)
    ]


def contenders(family, clips, budget):
    """name -> (module, batches, function from a batch to logits)"""
    config = transformers.AutoConfig.for_model(
        family, num_labels=4, use_weighted_layer_sum=True, layerdrop=0.0, mask_time_prob=0.0
    )
    peer = transformers.AutoModelForAudioClassification.from_config(config)
    peer.freeze_feature_encoder()
    with tempfile.TemporaryDirectory() as folder:
        peer.save_pretrained(folder)
        transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
        encoder = PretrainedEncoder(folder, tuned_layers="all").load()
    own = EmotionModel(encoder, Mean(), WeightedLayers(), [ClassHead("label", "abcd")])
    rows = [PackedBatch.of(group) for group in fill(clips, len, budget)]

    def peer_logits(batch):
        return peer(batch[0], attention_mask=batch[1]).logits

    def own_logits(batch, packed):
        encoder.packed = packed
        return own.head_of["label"](own.embed(own.pool(batch)))

    singly = {"transformers, singly": (peer, [(clip[None], None) for clip in clips], peer_logits)}
    return {
        "transformers, sorted": (peer, padded_batches(clips, budget, True), peer_logits),
        **({} if clips[0].is_cuda else singly),  # on a CPU, no padding is worth more than a batch
        "transformers, random": (peer, padded_batches(clips, budget, False), peer_logits),
        "ssl-ser, plain": (own, rows, lambda batch: own_logits(batch, False)),
        "ssl-ser, packed": (own, rows, lambda batch: own_logits(batch, True)),
    }


def seconds_a_pass(module, batches, logits_of, training, device, precision, repeats):
    module.to(device).train(training)
    optimiser = torch.optim.AdamW([own for own in module.parameters() if own.requires_grad], 1e-6, fused=True)

    def one_pass(batches):
        start = time.perf_counter()
        for batch in batches:
            with autocast(device, precision), torch.set_grad_enabled(training):
                logits = logits_of(batch).float()
            if training:
                F.cross_entropy(logits, torch.arange(len(logits), device=device) % 4).backward()
                optimiser.step()
                optimiser.zero_grad()
        logits.sum().item()  # waits for the device
        return time.perf_counter() - start

    one_pass(batches if device.type == "cuda" else batches[:1])
    return statistics.median(one_pass(batches) for _ in range(repeats))


def main():
    device = choose_device()
    on_gpu = device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--family", nargs="+", default=["wav2vec2"], choices=["wav2vec2", "hubert", "wavlm"])
    parser.add_argument("--job", nargs="+", default=["score", "train"], choices=["score", "train"])
    parser.add_argument("--clips", type=int, default=1280 if on_gpu else 16)
    parser.add_argument("--batch-seconds", type=float, default=140 if on_gpu else 30)
    parser.add_argument("--repeats", type=int, default=3 if on_gpu else 1)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()

    precision, clips = choose_precision(options.precision, device.type), conversational_clips(options.clips, device)
    audio = sum(map(len, clips)) / SAMPLE_RATE
    hardware = torch.cuda.get_device_name(device) if on_gpu else f"{device.type}, {torch.get_num_threads()} threads"
    print(f"{hardware}; precision {precision}; {audio:.0f} s of audio")
    print(f"torch {torch.__version__}, transformers {transformers.__version__}; ratios are to the first row")
    for family in options.family:
        sides = contenders(family, clips, options.batch_seconds * SAMPLE_RATE)
        for job in options.job:
            speeds = []
            for name, side in sides.items():
                speeds.append(audio / seconds_a_pass(*side, job == "train", device, precision, options.repeats))
                print(
                    f"{family:9}{job:6}{name:22}{speeds[-1]:9.1f} audio s/s{speeds[-1] / speeds[0]:7.2f}x", flush=True
                )


if __name__ == "__main__":
    main()
