"""`lightning fit`"""

from collections.abc import Sequence
from pathlib import Path

from ssl_ser.cli.training_options import experiment_parser


def run(arguments: Sequence[str]) -> int:
    parser = experiment_parser("fit", "Train a recipe, test it on unseen speakers, and write the model.", arguments)
    parser.add_argument("--ckpt_path", type=str | None, help="Insist on continuing: `last`, or a run's last.ckpt.")
    parser.help_if_asked(arguments)

    from ssl_ser.cli.experiment import parsed_experiment
    from ssl_ser.cli.summary import print_results
    from ssl_ser.encoders.weights import PUBLISHED
    from ssl_ser.tasks.fit import fit

    with parsed_experiment(parser, arguments) as (experiment, options):
        results = fit(experiment, options.wandb)
    if results:
        names = {"Report": "report.html", "Encoder, for transformers": PUBLISHED, "Model": "model"}
        paths = {title: Path(options.run_dir, name) for title, name in names.items()}
        print_results(results, {title: path for title, path in paths.items() if path.exists()})
    return 0
