"""`lightning export`"""

from collections.abc import Sequence
from pathlib import Path

from ssl_ser.cli.scoring import finish, model_parser


def run(arguments: Sequence[str]) -> int:
    parser = model_parser(
        "export", "Write a model as ONNX, checked against PyTorch, with a model card.", "a run or model folder"
    )
    parser.add_argument("--output", type=Path, help="a new or empty folder; by default, 'export' in the model's")
    parser.add_argument("--int8", action="store_true", help="also write a smaller graph that is faster on a CPU")
    parser.add_argument(
        "--check", nargs="+", default=[], metavar="AUDIO", help="compare int8 on this audio, not the run's test clips"
    )
    parsed = parser.parse_intermixed_args(arguments)
    output = (parsed.output or Path(parsed.model, "export")).expanduser()

    from ssl_ser.inference.export.exporter import GRAPH, INT8_GRAPH, refuse_used_folder
    from ssl_ser.inference.inputs import find_recordings
    from ssl_ser.inference.recognizer import Recognizer

    refuse_used_folder(output)
    adaptation, check = find_recordings(parsed.adapt), find_recordings(parsed.check)
    recognizer = Recognizer.load(parsed.model, parsed.domain, "auto" if adaptation else "cpu")
    recognizer.require_heads()
    if adaptation:
        recognizer.adapt(adaptation)
    checks = recognizer.export(output, parsed.int8, check)["checks"]
    print(f"{GRAPH} is within {checks[GRAPH]['largest_difference']:.1e} of PyTorch.")
    if int8 := checks.get(INT8_GRAPH):
        print(f"{INT8_GRAPH}, on {int8['clips']} clips of {int8['audio']}:")
        print("\n".join(f"  {name:20}{value:.3f}" for name, value in int8.items() if isinstance(value, float)))
    return finish([], output)
