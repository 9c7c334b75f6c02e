"""Huang, Xue and Mao's (2015) experiments on EmoDB, in five folds.

    python benchmarks/patches.py sweep    # hidden units, then patch size, for k-means; validation scores only
    python benchmarks/patches.py table    # the recipes as they are shipped, beside the paper's accuracies

Further options go to `lightning crossval`. Finished runs are reused, so it can be stopped and started again.
"""

import argparse
from pathlib import Path

from runs import finished

UNITS, SIZES, FIRST_SIZE = (50, 100, 200, 400, 600, 800), (7, 17, 27), 17
TWO_LAYERS = "--model.encoder.layers=2"
ROWS = {
    "raw": (22.5, ["--config=patch_raw"]),
    "k-means": (71.5, ["--config=patch_kmeans"]),
    "autoencoder": (65.1, ["--config=patch_sae"]),
    "autoencoder, two layers": (67.4, ["--config=patch_sae", TWO_LAYERS]),
    "RBM": (71.5, ["--config=patch_rbm"]),
    "RBM, two layers": (71.2, ["--config=patch_rbm", TWO_LAYERS]),
}


def sweep(run):
    def validation(units, size):
        shape = (f"--model.encoder.units={units}", f"--model.encoder.size={size}")
        return run(f"units{units}-size{size}", ["--config=patch_kmeans", *shape])["validation"]["uar"]

    def best(name, scores):
        print(f"| {name} | {' | '.join(map(str, scores))} |\n{'|---' * (len(scores) + 1)}|")
        print(f"| Validation UAR | {' | '.join(f'{100 * own:.1f}' for own in scores.values())} |\n", flush=True)
        return max(scores, key=scores.get)

    units = best(f"Units, at size {FIRST_SIZE}", {own: validation(own, FIRST_SIZE) for own in UNITS})
    size = best(f"Size, with {units} units", {own: validation(units, own) for own in SIZES})
    print(f"Chosen: {units} units, size {size}.")


def table(run):
    print("| Features | Paper | Unseen speakers | Random folds |\n|---|---|---|---|")
    for row, (name, (paper, options)) in enumerate(ROWS.items()):
        cells = []
        for folds, overlap in (("speakers", "false"), ("random", "true")):
            found = run(f"row{row}-{folds}", [*options, f"--data.allow_speaker_overlap={overlap}"])
            low, high = found["accuracy_interval"]
            cells.append(f"{100 * found['accuracy']:.1f} ({100 * low:.0f} to {100 * high:.0f})")
        print(f"| {name} | {paper} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("sweep", "table"))
    parser.add_argument("--folder", type=Path, default=Path("checkpoints/patches"))
    options, further = parser.parse_known_args()

    def run(name, own):
        data = ("--data.train=emodb", "--data.folds=5")
        return finished(options.folder / name, *own, *data, *further, command="crossval")

    {"sweep": sweep, "table": table}[options.part](run)


if __name__ == "__main__":
    main()
