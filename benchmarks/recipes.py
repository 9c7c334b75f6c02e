"""Every recipe on the same two folds of speakers: UAR with its interval, and processor seconds.

    python benchmarks/recipes.py [ROW ...] [--corpora emodb ravdess]

The first row that needs an encoder's features also pays for computing them. Finished runs are reused, so it can be
stopped and started again. Further options go to `lightning crossval`.
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path

# What a CPU can afford of the recipes that tune a transformer.
SHORT = ["--data.batch_seconds=20", "--trainer.max_steps=150"]
SHORT_PRETEXT = ["--data.batch_seconds=20", "--trainer.max_steps=30"]
MEMBERS = ("best", "probe", "patch_kmeans")
ROWS = {
    "best": [],
    "probe": [],
    **{f"wav2vec_{name}": [] for name in ("frozen", "dae", "vae", "aae", "ladder", "gan")},
    "wav2vec_pseudolabel": ["--data.label_share=0.5"],  # it needs unlabelled audio
    # Within one corpus, the domains are its speakers.
    "wav2vec_dann": ["--model.objectives.adversary.against=speaker"],
    **{f"wav2vec_{name}": [f"--model.objectives.{name}.against=speaker"] for name in ("coral", "mmd")},
    **dict.fromkeys(("wav2vec_finetune", "wav2vec_multitask"), SHORT),
    **dict.fromkeys(("wav2vec_contrastive", "wav2vec_simclr"), SHORT_PRETEXT),
    **{f"patch_{name}": [] for name in ("kmeans", "sae", "rbm", "raw")},
    **{name: [] for name in ("egemaps_svm", "prosody_svm", "acnn", "acnn_autoencoder", "cnn_blstm")},
    "spectrogram_autoencoder": [],
    "ensemble": [],
}
ON_REQUEST = {
    **dict.fromkeys(("wavlm_finetune", "hubert_finetune", "wavlm_lora"), SHORT),
    **dict.fromkeys(("hubert_masked", "wavlm_denoising"), SHORT_PRETEXT),
}


def cells(folder, *command):
    """In a fresh process, so that its time includes the imports."""
    seconds = folder.with_suffix(".seconds")
    if not (folder / "results.json").exists():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-m", "ssl_ser", *command], check=True, stdout=sys.stderr)
        seconds.write_text(f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.0f}")
    found = json.loads((folder / "results.json").read_text())
    low, high = found["uar_interval"]
    return f"{100 * found['uar']:.1f} ({100 * low:.0f} to {100 * high:.0f}) | {seconds.read_text()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default, all but {', '.join(ON_REQUEST)}")
    parser.add_argument("--corpora", nargs="+", default=["emodb", "ravdess"])
    parser.add_argument("--folder", type=Path, default=Path("checkpoints/recipes"))
    options, further = parser.parse_known_args()

    def measure(row, corpus):
        parent = options.folder / Path(corpus).stem
        if row == "ensemble":
            return cells(parent / row, row, *(parent / name for name in MEMBERS), f"--output={parent / row}")
        data = [f"--data.train={corpus}", "--data.folds=2", f"--run_dir={parent / row}", "--wandb.mode=disabled"]
        return cells(parent / row, "crossval", f"--config={row}", *(ROWS | ON_REQUEST)[row], *data, *further)

    print(f"| Recipe | {' | Seconds | '.join(options.corpora)} | Seconds |\n{'|---' * (1 + 2 * len(options.corpora))}|")
    for row in options.rows or ROWS:
        print(f"| `{row}` | {' | '.join(measure(row, corpus) for corpus in options.corpora)} |", flush=True)


if __name__ == "__main__":
    main()
