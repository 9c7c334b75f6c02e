"""The options that `fit` and `crossval` share."""

from collections.abc import Sequence

from jsonargparse import SUPPRESS

from ssl_ser.cli.class_options import add_options, asks_for_help
from ssl_ser.cli.parser import Parser
from ssl_ser.cli.recipes import shipped_recipes

TRAINER_DEFAULTS = {"max_epochs": 20, "gradient_clip_val": 1.0, "log_every_n_steps": 5, "enable_model_summary": False}
_ENCODER = "encoders.pretrained.PretrainedEncoder"
_GROUPS = {
    "data": "data.datamodule.EmotionData",
    "model": "tasks.emotion.EmotionTask",
    "checkpoints": "tasks.checkpoints.Checkpoints",
    "wandb": "tasks.tracking.Tracking",
}
_WITHIN_MODEL = {
    "encoder": _ENCODER,
    "optimisation": "tasks.optimisation.Optimisation",
    "augmentation": "data.augmentation.settings.Augmentation",
}
_COMMON_TRAINER_OPTIONS = {
    "max_epochs": "Passes over the labelled clips.",
    "max_steps": "Or a number of optimiser steps.",
    "accelerator": "auto, cpu or cuda.",
    "devices": "How many, or which.",
    "precision": "32, bf16-mixed or 16-mixed; by default bf16 where the hardware has it.",
    "accumulate_grad_batches": "Batches for each step.",
    "gradient_clip_val": "Bound on the gradients' norm.",
}


def experiment_parser(command: str, description: str, arguments: Sequence[str]) -> Parser:
    usage = "%(prog)s --config RECIPE [--data.train CORPUS] [--data.target CORPUS] [--run_dir FOLDER] [...]"
    parser, for_help = (
        Parser(prog=f"lightning {command}", usage=usage, description=description),
        asks_for_help(arguments),
    )
    parser.add_full_help()
    recipes = f"A YAML file, or: {', '.join(shipped_recipes())}."
    parser.add_argument("-c", "--config", action="store" if for_help else "config", help=recipes)
    parser.add_argument(
        "--run_dir",
        type=str | None,
        help="Where the run is kept; by default checkpoints/<recipe>/<time>. A stopped run in it continues.",
    )
    parser.add_argument("--seed_everything", "--seed", type=int, default=0, help="Seed of training, not of the split.")
    for prefix, path in _GROUPS.items():
        add_options(parser, path, prefix, for_help, skip=_WITHIN_MODEL if for_help else ())
    (_describe_the_rest if for_help else _add_the_rest)(parser)
    return parser


def _describe_the_rest(parser: Parser) -> None:
    parser.add_argument("--print_config", action="store_true", help="Show the recipe with all options applied.")
    parser.add_argument(
        "--model.encoder.help", metavar="CLASS", help="The settings of another encoder, such as Patches."
    )
    for name, path in _WITHIN_MODEL.items():
        add_options(parser, path, f"model.{name}", for_help=True)
    group = parser.add_argument_group("Lightning's Trainer; --help_all lists all of its options")
    for name, meaning in _COMMON_TRAINER_OPTIONS.items():
        group.add_argument(
            f"--trainer.{name}", metavar="VALUE", default=TRAINER_DEFAULTS.get(name, SUPPRESS), help=meaning
        )


def _add_the_rest(parser: Parser) -> None:
    from lightning.pytorch import Trainer

    from ssl_ser.tasks.trainer import FIXED

    unused = {*FIXED, "default_root_dir", "num_sanity_val_steps", "overfit_batches", "barebones", "model_registry"}
    unused |= {"limit_test_batches", "limit_predict_batches"}
    parser.add_class_arguments(Trainer, "trainer", skip=unused, instantiate=False, fail_untyped=False)
    parser.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})
    parser.set_defaults({"model.encoder": {"class_path": f"ssl_ser.{_ENCODER}"}})
