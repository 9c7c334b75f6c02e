"""What pseudo-labels add to the same recipe without them, over all folds and several seeds.

    python benchmarks/pseudo_labels.py --data.train ravdess --data.label_share 0.1
    python benchmarks/pseudo_labels.py --data.train ravdess --data.target emodb --data.labels angry,happy,neutral,sad

Further options go to `lightning crossval`. Finished runs are reused, so it can be stopped and started again.
"""

import argparse
from pathlib import Path

from runs import finished

from ssl_ser.data.store import digest
from ssl_ser.evaluation.comparison import compare

ROWS = {
    "without": ["--model.objectives.pseudo_labels.weight=0"],
    "recipe": [],
    "aligned-by-corpus": ["--model.objectives.pseudo_labels.align=corpus"],
    "aligned-by-speaker": ["--model.objectives.pseudo_labels.align=speaker"],
    "with-adversary": ["--model.objectives.adversary={class_path: Adversary}"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS)[:3])
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--folder", type=Path, default=Path("checkpoints/pseudo_labels"))
    options, further = parser.parse_known_args()
    further = ["--config=wav2vec_pseudolabel", f"--seeds={options.seeds}", *further]
    root = options.folder / digest(further)[:8]

    print("| Method | UAR | 95% interval | Gain | Paired interval | UAR of each seed |\n" + "|---" * 6 + "|")
    for name in options.rows:
        results = finished(root / name, *further, *ROWS[name], command="crossval")
        row, seeds = compare([root / options.rows[0], root / name])[1], results.get("uar_by_seed", {}).values()
        cells = [f"{row.value:.3f}", f"{row.low:.3f} to {row.high:.3f}", f"{row.difference:+.3f}"]
        cells += [f"{row.difference_low:+.3f} to {row.difference_high:+.3f}", ", ".join(f"{own:.3f}" for own in seeds)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
