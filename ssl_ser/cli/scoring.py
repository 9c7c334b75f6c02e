"""What `predict` and `embed` share. It imports torch only once the arguments have been checked."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ssl_ser.corpora.audio_files import expand_folders
from ssl_ser.errors import InputError, some

if TYPE_CHECKING:
    from ssl_ser.inference.recognizer import Recognizer, Window

log = logging.getLogger(__name__)


def scoring_parser(command: str, description: str, model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"lightning {command}", description=description)
    parser.add_argument("model", help=model)
    parser.add_argument("audio", nargs="+", help="audio files, and folders to search")
    parser.add_argument("--domain", help="standardise with this training corpus's statistics")
    parser.add_argument("--adapt", nargs="+", metavar="AUDIO", help="standardise with this audio's statistics")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--precision", default="auto", help="auto, 32, bf16 or 16")
    return parser


class Job:
    """Scores every file that can be read, and remembers the others."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.files, self._adapt = expand_folders(options.audio), expand_folders(options.adapt or [])
        self._failures: dict[int, InputError] = {}

    def windows(self, recognizer: Recognizer, embed: bool = False, frames_of: int | None = None) -> Iterator[Window]:
        import numpy as np

        from ssl_ser.data.audio import read_audio
        from ssl_ser.models.prediction import Prediction
        from ssl_ser.progress import progress_bar

        def waveforms() -> Iterator[np.ndarray]:
            with progress_bar("Scoring", len(self.files), "file") as bar:
                for index, file in enumerate(self.files):
                    try:
                        yield read_audio(file)
                    except InputError as error:
                        self._failures[index] = error
                        yield np.zeros(0, np.float32)
                    bar.update()

        if self._adapt:
            recognizer.adapt(self._adapt)
        windows, failed = recognizer.score_waveforms(waveforms(), embed, frames_of), Prediction(status="error")
        return (own._replace(prediction=failed) if own.recording in self._failures else own for own in windows)

    def finish(self, output: Path | None) -> int:
        """Report, and return the exit code."""
        if output:
            log.info(f"Wrote {len(self.files) - len(self._failures)} of {len(self.files)} files to {output}")
        if self._failures:
            listing = some(self._failures.values(), 100, "\n  ")
            log.warning(f"{len(self._failures)} files could not be read, and have the status 'error':\n  {listing}")
        return 1 if self._failures else 0
