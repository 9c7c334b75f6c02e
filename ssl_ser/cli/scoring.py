"""What `predict`, `embed` and `export` share. It does not import torch, so that `--help` is quick."""

import argparse
import logging
from collections.abc import Sequence
from typing import Any

from ssl_ser.errors import some

log = logging.getLogger(__name__)


def model_parser(command: str, description: str, model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"lightning {command}", description=description)
    parser.add_argument("model", help=model)
    parser.add_argument("--domain", help="standardise with this training corpus's statistics")
    parser.add_argument("--adapt", nargs="+", default=[], metavar="AUDIO", help="or with this audio's statistics")
    return parser


def scoring_parser(command: str, description: str, model: str) -> argparse.ArgumentParser:
    parser = model_parser(command, description, model)
    parser.add_argument("audio", nargs="*", help="audio files, and folders to search")
    parser.add_argument("--segments", metavar="MANIFEST", help="score the spans in this table: path, start, end")
    parser.add_argument(
        "--channel",
        type=lambda text: int(text) if text.isdecimal() else {"left": 0, "right": 1}.get(text, text),
        default="mix",
        help="mix (the default), each, left, right, or a channel's number, from 0",
    )
    parser.add_argument("--raw", metavar="ENCODING:RATE", help="how to read files with no header, such as ulaw:8000")
    parser.add_argument(
        "--window",
        type=float,
        metavar="SECONDS",
        help="the longest window; by default up to 30 s are scored whole, and more in windows of up to 8 s",
    )
    parser.add_argument(
        "--no_speech_detection", dest="detect_speech", action="store_false", help="score noise and tones too"
    )
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--precision", default="auto", help="auto, 32, bf16, 16, or on a CPU, int8")
    parser.add_argument(
        "--workers", type=int, help="processes that decode; by default none on a CPU, up to 14 on a GPU"
    )
    parser.add_argument(
        "--compile", action=argparse.BooleanOptionalAction, help="compile the encoder; by default in long jobs on a GPU"
    )
    return parser


def reading_options(parsed: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(parsed, name) for name in ("channel", "raw", "window", "detect_speech")}


def running_options(parsed: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(parsed, name) for name in ("device", "precision", "workers", "compile")}


def finish(failures: Sequence[str], *written: object) -> int:
    """Report, and return the exit code."""
    if any(written):
        log.info(f"Wrote {some(filter(None, written))}")
    if failures:
        listing = some(failures, 100, "\n  ")
        log.warning(f"{len(failures)} recordings could not be read, and have the status 'error':\n  {listing}")
    return 1 if failures else 0
