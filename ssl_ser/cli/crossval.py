"""`lightning crossval`"""

from collections.abc import Sequence
from pathlib import Path

from ssl_ser.cli.training_options import experiment_parser
from ssl_ser.errors import require


def run(arguments: Sequence[str]) -> int:
    parser = experiment_parser("crossval", "Train and test on every fold of speakers, and pool the results.", arguments)
    parser.add_argument("--seeds", type=list[int] | None, help="Repeat each fold with these seeds, such as 0,1,2.")
    parser.add_argument(
        "--matrix",
        type=bool,
        nargs="?",
        const=True,
        default=False,
        help="Adapt from each corpus of --data.train to each other.",
    )
    parser.add_argument(
        "--keep_models", type=bool, nargs="?", const=True, default=False, help="Save each fold's model."
    )
    parser.help_if_asked(arguments)

    from ssl_ser.cli.experiment import parsed_experiment
    from ssl_ser.cli.summary import print_results
    from ssl_ser.tasks.crossval import cross_validate

    with parsed_experiment(parser, arguments) as (experiment, options):
        seeds = list(dict.fromkeys(options.seeds or [options.seed_everything]))
        require(all(0 <= seed < 2**32 for seed in seeds), "--seeds must be 0 or more, and below 2**32.")
        results = cross_validate(experiment, options.wandb, seeds, options.matrix, options.keep_models)
    if results:
        print_results(results, {"Report": Path(options.run_dir, "report.html")})
    return 0
