"""What PCA, feature selection and histogram equalisation change for hand-crafted features: UAR in five folds.

    python benchmarks/fitted_features.py emodb ravdess

Further options go to `lightning crossval`. Finished runs are reused, so it can be stopped and started again.
"""

import argparse
from itertools import product
from pathlib import Path

from runs import finished

RECIPES = ("prosody_svm", "egemaps_svm")
EQUALISE, PER_SPEAKER = "--model.layer_pooling.equalise=true", "--model.standardise_per_speaker=true"
ROWS = {
    "the recipe": [],
    "40 principal components": ["--model.layer_pooling.components=40"],
    "60 selected features": ["--model.layer_pooling.select=60"],
    "training speakers equalised": [EQUALISE],
    "all speakers standardised (uses test audio)": [PER_SPEAKER],
    "all speakers equalised (uses test audio)": [PER_SPEAKER, EQUALISE],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--folder", type=Path, default=Path("checkpoints/fitted-features"))
    options, further = parser.parse_known_args()
    columns = list(product(RECIPES, options.corpora))

    print(f"| | {' | '.join(f'`{recipe}`, {corpus}' for recipe, corpus in columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row, (name, changes) in enumerate(ROWS.items()):
        scores = []
        for recipe, corpus in columns:
            run = [f"--config={recipe}", f"--data.train={corpus}", "--data.folds=5", *changes, *further]
            scores.append(finished(options.folder / f"{recipe}-{Path(corpus).stem}-{row}", *run, command="crossval"))
        print(f"| {name} | {' | '.join(format(100 * own['uar'], '.1f') for own in scores)} |", flush=True)


if __name__ == "__main__":
    main()
