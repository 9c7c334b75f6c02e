"""`lightning predict`"""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ssl_ser.corpora.audio_files import expand_folders
from ssl_ser.errors import InputError, require, some
from ssl_ser.storage import write_csv, write_rows

if TYPE_CHECKING:
    import numpy as np

    from ssl_ser.inference.recognizer import Recognizer

log = logging.getLogger(__name__)

_COLUMNS = ("file", "channel", "start", "end", "status", "prediction")


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("lightning predict", description="Score audio with a trained model.")
    parser.add_argument("model", help="a run folder, or a model folder")
    parser.add_argument("audio", nargs="+", help="audio files, and folders to search")
    parser.add_argument("--output", type=Path, help="the CSV file to write; by default, standard output")
    parser.add_argument("--domain", help="standardise with this training corpus's statistics")
    parser.add_argument("--adapt", nargs="+", metavar="AUDIO", help="standardise with this audio's statistics")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--precision", default="auto", help="auto, 32, bf16 or 16")
    options = parser.parse_intermixed_args(arguments)
    files, output = expand_folders(options.audio), options.output and options.output.expanduser()
    if output and output.exists():
        require(output.is_file(), f"{output} is not a file. Give --output the name of a CSV file.")
        with output.open("rb") as stream:
            ours = ",".join(_COLUMNS).encode().startswith(stream.read(len(",".join(_COLUMNS))))
        require(ours, f"{output} exists and is not an earlier output of predict. Choose another --output.")

    from ssl_ser.inference.recognizer import Recognizer  # after the checks: torch takes seconds to import

    recognizer = Recognizer.load(options.model, options.domain, options.device, options.precision)
    if options.adapt:
        recognizer.adapt(expand_folders(options.adapt))
    failures: dict[int, InputError] = {}
    rows = _rows(recognizer, files, failures)
    if output:
        write_csv(output, rows)
        log.info(f"Scored {len(files) - len(failures)} of {len(files)} files: {output}")
    else:
        write_rows(sys.stdout, rows)
    if failures:
        listing = some(failures.values(), 100, "\n  ")
        log.warning(f"{len(failures)} files could not be read, and have the status 'error':\n  {listing}")
    return 1 if failures else 0


def _rows(recognizer: "Recognizer", files: list[Path], failures: dict[int, InputError]) -> Iterator[list[object]]:
    import numpy as np

    from ssl_ser.data.audio import read_audio
    from ssl_ser.progress import progress_bar

    def waveforms() -> Iterator["np.ndarray"]:
        with progress_bar("Scoring", len(files), "file") as bar:
            for index, file in enumerate(files):
                try:
                    yield read_audio(file)
                except InputError as error:
                    failures[index] = error
                    yield np.zeros(0, np.float32)
                bar.update()

    labels, targets = recognizer.labels, recognizer.model.target_columns
    yield [*_COLUMNS, *(f"p_{name}" for name in labels), *targets]
    for index, start, end, prediction in recognizer.score_waveforms(waveforms()):
        span = [None, None, "error"] if index in failures else [round(start, 3), round(end, 3), prediction.status]
        values = [*map(prediction.probabilities.get, labels), *map(prediction.targets.get, targets)]
        yield [str(files[index]), "mix", *span, prediction.label, *values]
