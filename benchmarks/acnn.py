"""Neumann and Vu's experiment: the attentive CNN alone, and with autoencoders that were trained on different audio.

    python benchmarks/acnn.py iemocap --test msp-improv --steps 20000 \\
        --librispeech /data/LibriSpeech/train-clean-100 --tedlium /data/TEDLIUM_release2/train

Conditions whose audio is not given are left out. Further options go to the CNN's runs. Finished runs are reused, so
it can be stopped and started again, also with more seeds; other settings need another --folder.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from runs import finished

from ssl_ser.corpora.tedlium import read_tedlium
from ssl_ser.data.store import digest
from ssl_ser.errors import InputError
from ssl_ser.evaluation.comparison import compare
from ssl_ser.evaluation.outcome import Outcome
from ssl_ser.evaluation.results import write_results
from ssl_ser.storage import write_csv


def some_talks(tedlium, count, manifest):
    """Write a manifest of `count` talks, drawn by their names."""
    segments = list(read_tedlium(tedlium.absolute()))
    talks = set(sorted({own.path for own in segments}, key=lambda path: digest(Path(path).stem))[:count])
    rows = [(own.path, own.speaker, own.start, own.end) for own in segments if own.path in talks]
    write_csv(manifest, [("path", "speaker", "start", "end"), *rows])
    return manifest


def conditions(options):
    """The CNN's options in each. All autoencoders get the same number of steps."""
    audio = {}
    if options.tedlium:
        audio["small-tedlium"] = some_talks(options.tedlium, options.talks, options.folder / "small-tedlium.csv")
    if options.librispeech:
        audio["librispeech"] = f"librispeech:{options.librispeech}"
    if options.tedlium:
        audio["full-tedlium"] = f"tedlium:{options.tedlium}"
    found = {
        "none": ["--config=acnn"],
        "control": ["--config=acnn_autoencoder", f"--model.encoder.autoencoder_steps={options.steps}"],
    }
    schedule = [f"--trainer.max_steps={options.steps}", "--data.min_epoch_steps=100"]
    for name, corpus in audio.items():
        run = options.folder / f"autoencoder-{name}"
        finished(run, "--config=spectrogram_autoencoder", f"--data.unlabelled={corpus}", *schedule)
        found[name] = ["--config=acnn_autoencoder", f"--model.encoder.checkpoint={run}"]
    return found


def over_seeds(folder, seeds, command, *options):
    """Run each seed, and pool their predictions in `folder`, for `lightning compare`. Returns each seed's UAR."""
    runs = [folder / f"seed{seed}" for seed in range(seeds)]
    scores = [finished(run, *options, f"--seed={seed}", command=command)["uar"] for seed, run in enumerate(runs)]
    each = [Outcome.load(run) for run in runs]
    pooled = {part: [row for own in each for row in getattr(own, part)] for part in ("test", "validation")}
    protocol = each[0].protocol | {"seeds": list(range(seeds))}
    protocol["unscored_clips"] *= seeds
    write_results(folder, replace(each[0], protocol=protocol, **pooled), with_report=False)
    return scores


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", help="labelled; it is cross-validated")
    parser.add_argument("--test", help="another labelled corpus, for the same model trained on the first")
    parser.add_argument("--librispeech", type=Path, help="the folder of a subset")
    parser.add_argument("--tedlium", type=Path, help="the folder of a release or subset")
    parser.add_argument("--talks", type=int, default=400, help="in the small TED-LIUM")
    parser.add_argument("--folds", help="by default, the corpus's standard ones")
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    parser.add_argument("--steps", type=int, default=300, help="of each autoencoder; 60 are an hour of audio")
    parser.add_argument("--folder", type=Path, default=Path("checkpoints/acnn-benchmark"))
    options, further = parser.parse_known_args(arguments)
    names = [Path(spec.partition(":")[0]).stem for spec in (options.corpus, options.test or "")]
    train = f"--data.train={options.corpus}"
    settings = {names[0]: ["crossval", train, *([f"--data.folds={options.folds}"] if options.folds else [])]}
    if options.test:
        across = [f"--data.test={options.test}", "--data.labels=angry,happy,neutral,sad"]
        settings["-to-".join(names)] = ["fit", train, *across]

    chosen = conditions(options)
    print("| Test | Autoencoder | UAR | Each seed | Change | Paired interval |\n" + "|---" * 6 + "|")
    for setting, (command, *data) in settings.items():
        for name, model in chosen.items():
            folder = options.folder / setting / name
            scores = over_seeds(folder, options.seeds, command, *model, *data, *further)
            row = compare([folder.with_name("none"), folder])[1]
            cells = [setting, name, f"{100 * row.value:.1f}", ", ".join(f"{100 * own:.1f}" for own in scores)]
            change = [f"{100 * own:+.1f}" for own in (row.difference, row.difference_low, row.difference_high)]
            cells += ["", ""] if name == "none" else [change[0], " to ".join(change[1:])]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
