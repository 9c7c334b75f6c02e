"""`lightning embed`"""

from collections.abc import Sequence
from pathlib import Path

from ssl_ser.cli.scoring import finish, reading_options, running_options, scoring_parser
from ssl_ser.errors import require
from ssl_ser.storage import refuse_other_file


def run(arguments: Sequence[str]) -> int:
    parser = scoring_parser(
        "embed",
        "Write a vector for each clip, or for each frame, to a NumPy archive.",
        "a run or model folder; or an encoder's hub name or transformers folder",
    )
    parser.add_argument("--output", type=Path, required=True, help="the .npz file to write")
    parser.add_argument(
        "--frames", type=int, nargs="?", const=-1, metavar="LAYER", help="also write a layer's frames; the top one's"
    )
    parsed = parser.parse_intermixed_args(arguments)
    output = parsed.output.expanduser()
    require(output.suffix == ".npz", f"--output is {output}. Give a name that ends in .npz.")

    from ssl_ser.encoders.weights import EncoderFiles
    from ssl_ser.inference.embedding import MARK, bare_model, write_embeddings
    from ssl_ser.inference.inputs import Inputs, find_recordings
    from ssl_ser.inference.options import Options
    from ssl_ser.inference.recognizer import Recognizer
    from ssl_ser.models.folder import load_model

    inputs = Inputs(parsed.audio, parsed.segments, Options(**reading_options(parsed), one_row=True))
    adaptation = find_recordings(parsed.adapt)
    refuse_other_file(output, end=MARK)
    model = load_model(parsed.model) if EncoderFiles(parsed.model).own else bare_model(parsed.model)
    model.standardiser.choose(parsed.domain)
    recognizer = Recognizer(model, **running_options(parsed))
    inputs.adapt(recognizer, adaptation)
    windows = inputs.windows(recognizer, inputs.segments, embed=True, frames_of=parsed.frames)
    write_embeddings(output, inputs.segments, windows, model)
    return finish(inputs.failures, output)
