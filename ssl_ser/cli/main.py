"""The dispatcher. Each subcommand is imported on use, so that `--help` is instant."""

import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ssl_ser import __version__
from ssl_ser.errors import InputError

_COMMANDS = {
    "fit": "train a recipe, test it, and write the model",
    "crossval": "train and test on every fold of speakers",
    "test": "score a trained model on labelled corpora",
    "predict": "score audio files and folders",
    "embed": "write a vector for each clip or frame",
    "compare": "put runs side by side, with paired intervals",
    "ensemble": "join finished runs into one model that averages their probabilities",
    "audit": "score by group and under degraded audio; probe what the embedding gives away",
    "suggest": "pick the unlabelled clips most worth labelling, and model-label the confident rest",
    "check": "count a corpus, and list every clip that needs attention",
    "download": "fetch an open corpus",
    "export": "write a model as ONNX, with a model card",
}
_USAGE = "\n".join(
    [
        "Speech emotion recognition on pretrained speech encoders.",
        "",
        "usage: lightning COMMAND [options]        (`ssl-ser` is the same program)",
        "",
        *(f"  {name:10}{summary}" for name, summary in _COMMANDS.items()),
        "",
        "Try:   lightning fit --config lightning_configs/wav2vec_dann.yaml",
        "More:  lightning COMMAND --help",
    ]
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 1 when some inputs failed, and 2 for bad usage or data."""
    command, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(f"ssl-ser {__version__}" if command == "--version" else _USAGE)
        return 0
    # Imports and manifests make millions of objects that stay. By default, collecting them takes a quarter of the time.
    gc.set_threshold(50_000, 20, 100)
    log = logging.getLogger("ssl_ser")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        if command not in _COMMANDS:
            raise InputError(f"There is no command '{command}'. Choose from: {', '.join(_COMMANDS)}.")
        return import_module(f"ssl_ser.cli.{command}").run(options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(f"{prefix}{record.getMessage()}", file=sys.stderr)
