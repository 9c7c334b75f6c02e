"""`lightning fit`"""

from collections.abc import Sequence
from pathlib import Path

from ssl_ser.cli.experiment import experiment_parser, parsed_experiment
from ssl_ser.cli.summary import print_results
from ssl_ser.tasks.fit import fit


def run(arguments: Sequence[str]) -> int:
    parser = experiment_parser("fit", "Train a recipe, test it on unseen speakers, and write the model.")
    parser.add_argument("--ckpt_path", type=str | None, help="Insist on continuing: `last`, or a run's last.ckpt.")
    with parsed_experiment(parser, arguments) as (experiment, options):
        results = fit(experiment, options.wandb)
    if results:
        print_results(
            results, {"Report": Path(options.run_dir, "report.html"), "Model": Path(options.run_dir, "model")}
        )
    return 0
