"""What continued pretraining does to each pretext task's held-out accuracy, and to a probe of emotion.

    python benchmarks/pretraining.py emodb librispeech

Every row starts from the same encoder, and is tested on the same half of the corpus's speakers, whom no row hears.
Further options go to the pretraining runs. Finished runs are reused, so it can be stopped and started again.
"""

import argparse
from pathlib import Path

from runs import finished

from ssl_ser.evaluation.comparison import compare

RECIPES = ("wav2vec_contrastive", "hubert_masked", "wavlm_denoising", "wav2vec_simclr")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", help="labelled; its training speakers are the in-domain audio")
    parser.add_argument("audio", nargs="*", help="unlabelled corpora, a row each")
    parser.add_argument("--recipes", nargs="+", default=RECIPES)
    parser.add_argument("--encoder", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--folder", type=Path, default=Path("checkpoints/pretraining"))
    options, further = parser.parse_known_args()
    encoder = [f"--model.encoder.checkpoint={options.encoder}", f"--model.encoder.num_layers={options.layers}"]
    labelled = [f"--data.train={options.corpus}", "--data.folds=2"]
    schedule = [f"--trainer.max_steps={options.steps}", f"--data.min_epoch_steps={options.steps}"]
    schedule += ["--data.batch_seconds=20", "--data.crop_seconds=3", "--model.optimisation.encoder_lr=2e-4"]

    before = options.folder / "before"
    print(f"Probe before: {finished(before, '--config=probe', *encoder, *labelled)['uar']:.3f}\n")
    print("| Recipe | Audio | Chance | Accuracy at the start | At the end | Spread | Code perplexity |", end=" ")
    print("Probe UAR | Change | Paired interval |\n" + "|---" * 10 + "|")
    for recipe in options.recipes:
        for name in (options.corpus, *options.audio):
            data = labelled if name == options.corpus else [f"--data.unlabelled={name}"]
            folder = probe = options.folder / f"{recipe}-{Path(name).stem}"
            held_out = finished(folder, f"--config={recipe}", *encoder, *data, *schedule, *further)["protocol"][
                "held_out"
            ]
            if data is not labelled:
                probe = folder.with_name(f"{folder.name}-probe")
                finished(probe, "--config=probe", f"--model.encoder.checkpoint={folder}", *labelled)
            (start,), (end,) = (held_out[moment].values() for moment in ("start", "selected"))
            row = compare([before, probe])[1]
            cells = [f"{own:.3f}" for own in (end["chance"], start["accuracy"], end["accuracy"], end["spread"])]
            cells += [f"{end['code_perplexity']:.0f}" if "code_perplexity" in end else "", f"{row.value:.3f}"]
            cells += [f"{row.difference:+.3f}", f"{row.difference_low:+.3f} to {row.difference_high:+.3f}"]
            print(f"| `{recipe}` | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
