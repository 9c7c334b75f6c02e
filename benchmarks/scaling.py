"""The time and memory of each command on an input, and on ten times that input.

    python benchmarks/scaling.py [COMMAND ...] [--clips 10000] [--seconds 0.5]

The encoder is tiny, so that everything else shows.
Each command has a fresh process, and its time includes the imports.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from generated import write_corpus, write_encoder, write_model
from runs import timed


def commands(folder, encoder, model):
    """In an order in which each finds what it needs. Only the first to encode has an empty cache."""
    audio, table, run = folder / "audio", folder / "labels.csv", folder / "run"
    data = [f"--model.encoder.checkpoint={encoder}", f"--data.train={table}"]
    return {
        "check": ["check", table],
        "predict": ["predict", model, audio, f"--output={folder}/scores.csv", f"--summary={folder}/summary.csv"],
        "embed": ["embed", model, audio, f"--output={folder}/vectors.npz"],
        "fit": ["fit", *data, "--trainer.max_epochs=2", f"--run_dir={run}"],
        "crossval": ["crossval", "--config=probe", *data, "--data.folds=2", f"--run_dir={folder}/folds"],
        "test": ["test", run, f"--output_dir={folder}/tested"],
        "compare": ["compare", run, folder / "tested"],
        "audit": ["audit", run, "--max_clips=100"],
        "suggest": ["suggest", model, audio, f"--output_dir={folder}/suggested"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="*", metavar="COMMAND")
    parser.add_argument("--clips", type=int, default=10000, help="in the smaller input")
    parser.add_argument("--seconds", type=float, default=0.5, help="of each clip")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        encoder = write_encoder(Path(name, "encoder"), "wav2vec2", "tiny")
        model = write_model(Path(name, "model"), encoder)
        for clips in (options.clips, 10 * options.clips):
            folder = write_corpus(Path(name, str(clips)), np.full(clips, options.seconds), max(10, clips // 100))
            for title, command in commands(folder, encoder, model).items():
                if title in (options.commands or [title]):
                    ((seconds, peak),) = timed([command], folder / "cache")
                    print(f"{title:10}{clips:8} clips{seconds:8.1f} s{peak:7.2f} GB", flush=True)


if __name__ == "__main__":
    main()
