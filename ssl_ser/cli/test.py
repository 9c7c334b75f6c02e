"""`lightning test`"""

from collections.abc import Sequence
from pathlib import Path

from ssl_ser.cli.class_options import add_options, asks_for_help
from ssl_ser.cli.parser import Parser, with_text_lists

_TRAINING_ONLY = {"train", "target", "unlabelled", "unlabelled_share", "target_shots", "split_seed"}
_TRAINING_ONLY |= {"label_share", "min_epoch_steps", "stream", "stream_weights", "crop_seconds"}
_SPLITTING = {"folds", "fold", "test_speakers", "validation_speakers", "validation_share"}


def run(arguments: Sequence[str]) -> int:
    parser = testing_parser("test", "Score a trained model on labelled corpora.", arguments)
    parser.add_argument("--adapt", type=str, nargs="+", default=[], help="Standardise with this audio's statistics.")
    parser.add_argument("--trainer.accelerator", type=str, default="auto", help="auto, cpu or cuda.")
    parser.add_argument("--trainer.devices", type=int | list[int] | str, default=1, help="How many, or which.")
    parser.add_argument("--trainer.precision", type=int | str, default="auto", help="32, bf16-mixed or 16-mixed.")
    parser.help_if_asked(arguments)

    from ssl_ser.cli.running import running_lightning
    from ssl_ser.cli.summary import print_results
    from ssl_ser.tasks.run_folder import timestamped
    from ssl_ser.tasks.testing import evaluate

    with running_lightning():
        options = parser.instantiate(parser.parse_args(with_text_lists(arguments)))
        model = Path(options.model).expanduser()
        output = Path(options.output_dir).expanduser() if options.output_dir else timestamped(model / "tests")
        results = evaluate(model, options.data, output, options.domain, options.adapt, options.trainer.as_dict())
    if results:
        print_results(results, {"Report": output / "report.html"})
    return 0


def testing_parser(command: str, description: str, arguments: Sequence[str]) -> Parser:
    parser = Parser(
        prog=f"lightning {command}",
        usage="%(prog)s RUN [--data.test CORPUS] [...]",
        description=f"{description} Without --data.test, on the run's own test split.",
    )
    parser.add_full_help()
    parser.add_argument("model", type=str, help="A run folder, or a model folder.")
    parser.add_argument("--output_dir", type=str | None, help=f"Where results go; by default RUN/{command}s/<time>.")
    parser.add_argument("--domain", type=str | None, help="Standardise with this training corpus's statistics.")
    add_options(
        parser, "data.datamodule.EmotionData", "data", asks_for_help(arguments), skip=_TRAINING_ONLY | _SPLITTING
    )
    return parser
