"""`lightning predict`"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ssl_ser.cli.scoring import Job, scoring_parser
from ssl_ser.storage import refuse_other_file, write_csv, write_rows

_COLUMNS = ("file", "channel", "start", "end", "status", "prediction")


def run(arguments: Sequence[str]) -> int:
    parser = scoring_parser("predict", "Score audio with a trained model.", "a run folder, or a model folder")
    parser.add_argument("--output", type=Path, help="the CSV file to write; by default, standard output")
    options = parser.parse_intermixed_args(arguments)
    job, output = Job(options), options.output and options.output.expanduser()
    if output:
        refuse_other_file(output, start=",".join(_COLUMNS).encode())

    from ssl_ser.inference.recognizer import Recognizer

    recognizer = Recognizer.load(options.model, options.domain, options.device, options.precision)
    labels, targets, windows = recognizer.labels, recognizer.model.target_columns, job.windows(recognizer)

    def rows() -> Iterator[list[object]]:
        yield [*_COLUMNS, *(f"p_{name}" for name in labels), *targets]
        for index, start, end, prediction in windows:
            span = [None, None] if prediction.status == "error" else [round(start, 3), round(end, 3)]
            values = [*map(prediction.probabilities.get, labels), *map(prediction.targets.get, targets)]
            yield [str(job.files[index]), "mix", *span, prediction.status, prediction.label, *values]

    if output:
        write_csv(output, rows())
    else:
        write_rows(sys.stdout, rows())
    return job.finish(output)
