"""From the command line of `fit` or `crossval` to an experiment."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml
from jsonargparse import Namespace

from ssl_ser.cli.model_parts import naming_the_part
from ssl_ser.cli.parser import Parser, with_text_lists
from ssl_ser.cli.recipes import find_config
from ssl_ser.cli.running import running_lightning
from ssl_ser.corpora import demo
from ssl_ser.corpora.catalog import locate_corpus
from ssl_ser.data.label_map import LabelMap
from ssl_ser.data.names import ROLES, as_list
from ssl_ser.errors import InputError, require
from ssl_ser.tasks.checkpoints import LAST
from ssl_ser.tasks.fit import Experiment
from ssl_ser.tasks.run_folder import timestamped

log = logging.getLogger(__name__)


@contextmanager
def parsed_experiment(parser: Parser, arguments: Sequence[str]) -> Iterator[tuple[Experiment, Namespace]]:
    with running_lightning():
        arguments, recipe = _find_configs(with_text_lists(arguments))
        with naming_the_part(arguments):
            options = parser.parse_args(arguments)
        require(0 <= options.seed_everything < 2**32, "--seed_everything must be 0 or more, and below 2**32.")
        typed = {word.partition("=")[0] for word in arguments}
        if options.trainer.max_steps > 0 and "--trainer.max_steps" in typed and "--trainer.max_epochs" not in typed:
            options.trainer.max_epochs = -1  # or the recipe's epochs could end the run sooner
        options.run_dir = str(_run_folder(options, recipe))
        _settle_paths(options, adapts=parser.instantiate(options).model.adapts)
        parts = parser.instantiate(options)
        config = yaml.safe_load(parser.dump(options, skip_unset=False))
        config.pop("ckpt_path", None)
        config["run_dir"] = os.path.abspath(options.run_dir)
        try:
            yield Experiment(parts.model, parts.data, parts.checkpoints, dict(vars(parts.trainer)), config), parts
        except (SystemExit, KeyboardInterrupt):
            if (stored := Path(options.run_dir) / "config.yaml").exists():
                log.info(f"\nStopped. To continue: {parser.prog} --config {shlex.quote(str(stored))}")
            raise


def _find_configs(arguments: list[str]) -> tuple[list[str], str]:
    """Replace recipe names by their files. The first config names the run."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    places = [i + 1 for i, word in enumerate(words[:-1]) if word in ("-c", "--config")]
    for place in places:
        words[place] = str(path := find_config(words[place]))
        try:
            with path.open("rb") as stream:
                yaml.compose(stream)
        except yaml.YAMLError as error:  # the parser's own message would not name the file
            raise InputError(f"{path} is not valid YAML: {error}") from None
    return words, Path(words[places[0]]).stem if places else "default"


def _run_folder(options: Namespace, recipe: str) -> Path:
    folder = Path(options.run_dir).expanduser() if options.run_dir else None
    if options.get("ckpt_path") is None:
        return folder or timestamped(Path("checkpoints", recipe))
    checkpoint = folder / LAST if folder and options.ckpt_path == "last" else Path(options.ckpt_path).expanduser()
    require(
        checkpoint.name == LAST and checkpoint.is_file(),
        f"There is nothing to continue from: {checkpoint} is not a run's {LAST}. Give the stopped run's folder as "
        "--run_dir, or leave --ckpt_path out to start afresh.",
    )
    require(
        folder is None or folder.resolve() == checkpoint.parent.resolve(),
        f"A run continues in its own folder, but --ckpt_path is not in {folder}. Leave --run_dir out.",
    )
    return checkpoint.parent


def _settle_paths(options: Namespace, adapts: bool) -> None:
    """Make the stored config mean the same from any working directory."""
    data, encoder = options.data, options.model.encoder.get("init_args", {})
    if not any(data[role] for role in ROLES):
        data.train, data.target = demo.SOURCE, demo.TARGET if adapts else None
        log.info(
            "No corpus was given, so this run uses the built-in synthetic demo. For real speech, see --data.train."
        )
    for role in ROLES:
        data[role] = [locate_corpus(spec) for spec in as_list(data[role])] or None
    if isinstance(data.label_map, dict):  # stored as the command line gives it, so that either form continues a run
        data.label_map = LabelMap.parse(data.label_map).entries() or None
    if os.path.isdir(folder := os.path.expanduser(encoder.get("checkpoint") or "")):
        encoder.checkpoint = os.path.abspath(folder)
