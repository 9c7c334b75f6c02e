"""What the autoencoders, the GAN, CORAL and MMD add where each is meant to help, over all folds of speakers.

    python benchmarks/embedding_objectives.py few-labels --data.train ravdess --data.label_share 0.1
    python benchmarks/embedding_objectives.py scarce-classes --corpus ravdess
    python benchmarks/embedding_objectives.py adaptation --data.train ravdess --data.target emodb \\
        --data.labels angry,happy,neutral,sad --seeds 0,1

Further options go to each run. Finished runs are reused, so it can be stopped and started again.
"""

import argparse
from itertools import product
from pathlib import Path

from runs import finished

from ssl_ser.corpora.catalog import read_corpora
from ssl_ser.data.store import digest
from ssl_ser.evaluation.comparison import compare
from ssl_ser.evaluation.outcome import Outcome
from ssl_ser.storage import write_csv

# A recipe that reads no unlabelled audio fills its batches with labelled clips. Half the size evens that out.
SAME_BATCHES = "--data.batch_seconds=80"
MIXUP = "--model.objectives.emotion.mixup=0.4"
PLAIN_CORAL, PLAIN_MMD = (f"--model.objectives.{name}.conditional=false" for name in ("coral", "mmd"))
TABLES = {
    "few-labels": {
        "baseline": ["--config=wav2vec_frozen", SAME_BATCHES],
        **{name: [f"--config=wav2vec_{name}"] for name in ("dae", "vae", "aae", "ladder")},
    },
    "scarce-classes": {
        "baseline": ["--config=wav2vec_frozen"],
        "gan": ["--config=wav2vec_gan"],
        "mixup": ["--config=wav2vec_frozen", MIXUP],
        "gan-and-mixup": ["--config=wav2vec_gan", MIXUP],
    },
    "adaptation": {
        "standardising": ["--config=wav2vec_coral", "--model.objectives.coral.weight=0", SAME_BATCHES],
        **{name: [f"--config=wav2vec_{name}"] for name in ("dann", "coral", "mmd")},
        "plain-coral": ["--config=wav2vec_coral", PLAIN_CORAL],
        "plain-mmd": ["--config=wav2vec_mmd", PLAIN_MMD],
    },
}


def scarce_manifests(corpus, folder, share, folds):
    """For each fold of speakers, a manifest in which every other class keeps `share` of its training clips.

    Test and validation speakers keep all theirs, so that the scarce classes' recall is well measured.
    """
    (clips,) = read_corpora([corpus])
    clips = sorted(clips, key=lambda clip: digest(Path(clip.path).name))
    speakers, classes = (sorted({getattr(clip, name) for clip in clips}) for name in ("speaker", "label"))
    for fold in range(folds):
        test = speakers[fold * len(speakers) // folds : (fold + 1) * len(speakers) // folds]
        validation = [name for name in speakers if name not in test][:2]
        roles = dict.fromkeys(test, "test") | dict.fromkeys(validation, "validation")
        kept = [clip for clip in clips if clip.speaker in roles]
        for place, label in enumerate(classes):
            own = [clip for clip in clips if clip.speaker not in roles and clip.label == label]
            kept += own[: max(1, round(share * len(own)))] if place % 2 == fold % 2 else own
        rows = [(clip.path, clip.label, clip.speaker, roles.get(clip.speaker, "train")) for clip in kept]
        write_csv(path := folder / f"fold{fold}" / "scarce.csv", [("path", "label", "speaker", "split"), *rows])
        yield path


def pool_fits(folder, manifests, seeds, options):
    """What crossval would leave for `compare`, had the folds one manifest."""
    rows = []
    for (fold, manifest), seed in product(enumerate(manifests), seeds):
        run = folder / f"fold{fold}-seed{seed}"
        finished(run, *options, f"--data.train={manifest}", f"--seed_everything={seed}")
        outcome = Outcome.load(run)
        rows += [row._replace(fold=fold) for row in outcome.test]
    Outcome(rows, outcome.protocol).save(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=list(TABLES))
    parser.add_argument("--seeds", default="0")
    parser.add_argument("--corpus", default="ravdess", help="for scarce-classes")
    parser.add_argument("--share", type=float, default=0.1, help="of a scarce class's training clips")
    parser.add_argument("--parts", type=int, default=6, help="folds of speakers, for scarce-classes")
    parser.add_argument("--folder", type=Path, default=Path("checkpoints/embedding_objectives"))
    options, further = parser.parse_known_args()
    root = options.folder / f"{options.table}-{digest(str(vars(options) | {'folder': None}), further)[:8]}"
    rows, scarce = TABLES[options.table], options.table == "scarce-classes"
    manifests = list(scarce_manifests(options.corpus, root, options.share, options.parts)) if scarce else []

    print("| Method | UAR | 95% interval | Gain | Paired interval |\n" + "|---" * 5 + "|")
    for name, recipe in rows.items():
        if scarce:
            pool_fits(root / name, manifests, options.seeds.split(","), [*recipe, *further])
        else:
            finished(root / name, *recipe, *further, f"--seeds={options.seeds}", command="crossval")
        found = compare([root / next(iter(rows)), root / name])[1]
        figures = "{value:.3f} | {low:.3f} to {high:.3f} | {difference:+.3f} | "
        figures += "{difference_low:+.3f} to {difference_high:+.3f}"
        print(f"| {name} | {figures.format(**found._asdict())} |", flush=True)


if __name__ == "__main__":
    main()
