"""`lightning predict`"""

from collections.abc import Sequence

from ssl_ser.cli.scoring import finish, reading_options, running_options, scoring_parser


def run(arguments: Sequence[str]) -> int:
    parser = scoring_parser("predict", "Score audio of any length with a trained model.", "a run or model folder")
    parser.add_argument(
        "--output",
        help="the .csv or .jsonl file to write; a stopped job continues when repeated. Default: the terminal",
    )
    parser.add_argument("--format", choices=("csv", "jsonl"), help="by default, as the file's name suggests")
    parser.add_argument("--summary", metavar="FILE", help="also write a row for each file and channel")
    parser.add_argument("--timeline", metavar="PATH", help="also draw: an .svg file for one recording, or a folder")
    parser.add_argument(
        "--threshold", type=float, default=0.0, help="abstain, with the status 'uncertain', below this top probability"
    )
    parsed = parser.parse_intermixed_args(arguments)

    from ssl_ser.inference.inputs import find_recordings
    from ssl_ser.inference.job import ScoringJob
    from ssl_ser.inference.recognizer import Recognizer

    asked = {
        name: getattr(parsed, name) for name in ("output", "segments", "summary", "timeline", "format", "threshold")
    }
    job, adaptation = ScoringJob(parsed.audio, **asked, **reading_options(parsed)), find_recordings(parsed.adapt)
    recognizer = Recognizer.load(parsed.model, parsed.domain, **running_options(parsed))
    recognizer.require_heads()
    job.inputs.adapt(recognizer, adaptation)
    return finish(job.run(recognizer), parsed.output, parsed.summary, parsed.timeline)
