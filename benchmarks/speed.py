"""Time `lightning predict`, `embed` and `fit` beside transformers, from files on disk, in one run.

    python benchmarks/speed.py [JOB ...] [--family wav2vec2 hubert wavlm] [--size large]

Both sides get the same random weights, clips, layers, dropout, precision and seconds in a batch. Each contender has a
fresh process and an empty cache. It does its job first on a few short clips, which is its start-up and includes any
compiling, and then on all clips, which gives its rate. No network is needed.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from generated import conversational_lengths, write_corpus, write_encoder, write_model
from runs import timed

from ssl_ser import Recognizer
from ssl_ser.models.hardware import choose_precision

ON_GPU = torch.cuda.is_available()
# Clips, and epochs, on a CPU and on a GPU.
JOBS = {
    "score": ((80, 1), (20000, 1)),
    "embed": ((40, 1), (20000, 1)),
    "whisper": ((40, 1), (5000, 1)),
    "top": ((20, 10), (3000, 10)),
    "train": ((20, 3), (3000, 10)),
    "lora": ((20, 3), (3000, 10)),
    "contrastive": ((20, 3), (3000, 10)),
}
RECIPES = {
    "top": ["--model.encoder.tuned_layers=2"],
    "train": ["--model.encoder.tuned_layers=all"],
    "lora": ["--model.encoder.lora_rank=8"],
    "contrastive": ["--model.encoder.tuned_layers=all", "--model.objectives={task: {class_path: MaskedContrastive}}"],
}


class Contest:
    def __init__(self, job, family, options, folder):
        self.job, self.folder, self.precision = job, folder, options.precision
        clips, self.epochs = JOBS[job][ON_GPU]
        lengths = conversational_lengths(options.clips or clips)
        self.lengths = np.full(len(lengths), options.seconds or 3.0) if job == "whisper" or options.seconds else lengths
        self.corpora = [write_corpus(folder / "few", np.full(20, 0.5) if job in RECIPES else np.ones(2), speakers=5)]
        self.corpora.append(write_corpus(folder / "all", self.lengths, speakers=5 if len(lengths) < 40 else 10))
        self.encoder = write_encoder(folder / "encoder", family, options.size)
        self.model = write_model(folder / "model", self.encoder) if job == "score" else self.encoder
        self.batch_seconds = (140 if ON_GPU else 30) if job in RECIPES else 240 if ON_GPU else 20  # as `predict` has

    def ours(self, name, *options):
        def command(corpus, epochs):
            output = corpus / name
            if self.job not in RECIPES:
                verb, suffix = ("predict", ".csv") if self.job == "score" else ("embed", ".npz")
                return [
                    verb,
                    self.model,
                    corpus / "audio",
                    f"--output={output}{suffix}",
                    f"--precision={self.precision}",
                ]
            settings = {
                "model.encoder.checkpoint": self.encoder,
                "data.train": corpus / "labels.csv",
                "run_dir": output,
            }
            settings |= {"data.batch_seconds": self.batch_seconds, "trainer.max_epochs": epochs, "trainer.devices": 1}
            settings |= {"trainer.precision": self.precision, "checkpoints.patience": "null"}
            return ["fit", *RECIPES[self.job], *(f"--{key}={value}" for key, value in settings.items())]

        commands = [[*command(*own), *options] for own in zip(self.corpora, (1, self.epochs), strict=True)]
        return timed(commands, self.folder / f"cache-{name}")

    def theirs(self, order, job=None, model=None):
        def command(corpus, epochs):
            settings = {"model": model or self.encoder, "corpus": corpus, "output": corpus / "peer.npz", "order": order}
            settings |= {"precision": self.precision, "seconds": self.batch_seconds, "epochs": epochs}
            settings |= {"tuned": self.job, "splits": corpus / "plain/splits.jsonl"}
            verb = job or ("train" if self.job in RECIPES else "score" if self.job == "score" else "embed")
            return [verb, *(f"--{key}={value}" for key, value in settings.items())]

        return timed(map(command, self.corpora, (1, self.epochs)), self.folder, "peer")

    def rows(self, orders):
        yield "ssl-ser", self.ours("plain")
        for order in orders:
            yield f"transformers, {order}", self.theirs(order)
        if ON_GPU:
            yield (
                "ssl-ser, compiled",
                self.ours("compiled", "--model.compile=true" if self.job in RECIPES else "--compile"),
            )
        elif self.job in ("score", "whisper"):
            yield "ssl-ser, int8", self.ours("int8", "--precision=int8")
        if self.job == "score" and not ON_GPU:
            Recognizer.load(self.model).export(self.folder / "export")
            yield "ONNX Runtime, fp32", self.theirs("singly", "onnx", self.folder / "export/model.onnx")

    def audio_seconds(self):
        if self.job not in RECIPES:
            return self.lengths.sum()
        clips = map(json.loads, (self.corpora[1] / "plain/splits.jsonl").read_text().splitlines())
        return self.epochs * sum(clip["samples"] for clip in clips if clip["role"] == "train") / 16000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)}; on a CPU, by default score, whisper, top"
    )
    parser.add_argument("--family", nargs="+", default=["wav2vec2"], choices=["wav2vec2", "hubert", "wavlm"])
    parser.add_argument("--size", default="base", choices=["tiny", "base", "large"])
    parser.add_argument("--clips", type=int)
    parser.add_argument("--seconds", type=float, help="of every clip; by default they vary, about 4.5")
    parser.add_argument(
        "--orders", nargs="+", default=["sorted", "random", *["singly"] * (not ON_GPU)], help="of the peer"
    )
    parser.add_argument("--precision", default=choose_precision("auto", "cuda" if ON_GPU else "cpu"))
    options = parser.parse_args()
    hardware = torch.cuda.get_device_name() if ON_GPU else f"CPU, {torch.get_num_threads()} threads"
    print(
        f"{hardware}; precision {options.precision}; torch {torch.__version__}; transformers {transformers.__version__}"
    )
    for job in options.jobs or (JOBS if ON_GPU else ["score", "whisper", "top"]):
        for family in {"whisper": ["whisper"], "contrastive": ["wav2vec2"]}.get(job, options.family):
            with tempfile.TemporaryDirectory() as folder:
                contest = Contest(job, family, options, Path(folder))
                rows, audio = dict(contest.rows(options.orders)), contest.audio_seconds()
            print(
                f"\n{job}, {family} {options.size}: {len(contest.lengths)} clips, {audio:.0f} s of audio in all epochs"
            )
            print(
                f"{'':24}{'audio s/s':>10}"
                + "".join(f"{'x ' + own:>10}" for own in options.orders)
                + "  start-up   peak GB"
            )
            for name, ((start, _), (seconds, peak)) in rows.items():
                ratios = "".join(f"{rows[f'transformers, {own}'][1][0] / seconds:10.2f}" for own in options.orders)
                print(f"{name:24}{audio / seconds:10.1f}{ratios}{start:9.1f}s{peak:10.1f}", flush=True)


if __name__ == "__main__":
    main()
