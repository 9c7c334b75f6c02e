"""What each part of the wav2vec_dann recipe adds, as a mean over both halves of the target's speakers and the seeds.

    python benchmarks/adaptation.py ravdess emodb

Further options go to `lightning fit`. Finished runs are reused, so it can be stopped and started again.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from runs import finished

NO_ADVERSARY, NO_ENTROPY = (f"--model.objectives.{name}.weight=0" for name in ("adversary", "entropy"))
ROWS = {
    "source only": [NO_ADVERSARY, NO_ENTROPY, "--model.standardise_per_corpus=false"],
    "+ standardisation": [NO_ADVERSARY, NO_ENTROPY],
    "+ adversary": [NO_ENTROPY],
    "+ entropy (the recipe)": [],
    "the recipe without the adversary": [NO_ADVERSARY],
    "the recipe with a plain adversary": ["--model.objectives.adversary.conditional=false"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--labels", default="angry,happy,neutral,sad")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="by default checkpoints/adaptation/<source>-<target>")
    options, further = parser.parse_known_args()
    root = options.folder or Path("checkpoints/adaptation", f"{Path(options.source).stem}-{Path(options.target).stem}")
    data = [f"--data.train={options.source}", f"--data.target={options.target}", f"--data.labels={options.labels}"]

    print("| Method | Mean UAR | First half | Second half | Lowest run | Highest run |\n|---|---|---|---|---|---|")
    for row, (name, changes) in enumerate(ROWS.items()):
        scores = np.zeros((2, options.seeds))
        for half, seed in product(range(2), range(options.seeds)):
            run = [*data, *changes, f"--data.fold={half}", f"--seed_everything={seed}", *further]
            scores[half, seed] = finished(root / f"{row}-half{half}-seed{seed}", "--config=wav2vec_dann", *run)["uar"]
        figures = (scores.mean(), *scores.mean(1), scores.min(), scores.max())
        print(f"| {name} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
