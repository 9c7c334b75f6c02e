"""`lightning embed`"""

from collections.abc import Sequence
from pathlib import Path

from ssl_ser.cli.scoring import Job, scoring_parser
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
    options = parser.parse_intermixed_args(arguments)
    job, output = Job(options), options.output.expanduser()
    require(output.suffix == ".npz", f"--output is {output}. Give a name that ends in .npz.")

    from ssl_ser.encoders.weights import EncoderFiles
    from ssl_ser.inference.embedding import MARK, bare_model, write_embeddings
    from ssl_ser.inference.recognizer import Recognizer
    from ssl_ser.models.folder import load_model

    refuse_other_file(output, end=MARK)
    model = load_model(options.model) if EncoderFiles(options.model).own else bare_model(options.model)
    model.standardiser.choose(options.domain)
    recognizer = Recognizer(model, options.device, options.precision)
    write_embeddings(output, job.files, job.windows(recognizer, embed=True, frames_of=options.frames), model)
    return job.finish(output)
