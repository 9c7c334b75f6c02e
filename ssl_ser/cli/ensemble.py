"""`lightning ensemble`"""

import argparse
from collections.abc import Sequence
from pathlib import Path


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "lightning ensemble", description="Join finished runs into one that averages their calibrated probabilities."
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="two or more folders written by fit, or by crossval")
    parser.add_argument("--output", type=Path, required=True, help="a new or empty folder")
    options = parser.parse_intermixed_args(arguments)
    output = options.output.expanduser()

    from ssl_ser.cli.summary import print_results
    from ssl_ser.tasks.ensembling import ensemble

    results = ensemble(options.runs, output)
    written = {"Report": output / "report.html", "Models": output / "folds", "Model": output / "model"}
    print_results(results, {name: path for name, path in written.items() if path.exists()})
    return 0
