"""A short YAML file that says what a manifest or a folder cannot say for itself."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from ssl_ser.corpora.columns import CHANNELS, SECONDS_IN, standard_column
from ssl_ser.corpora.labels import fold
from ssl_ser.corpora.table import column_name, read_text
from ssl_ser.corpora.utterance import parse_number
from ssl_ser.errors import InputError, require, some

_MAX_BYTES = 2**20
_CHOICES: dict[str, Collection[str]] = {"time_unit": SECONDS_IN, "channel": CHANNELS, "raters": ("vote",)}
_MAPPINGS = {"columns": "{path: Recording}", "labels": "{S: sad}", "scales": "{arousal: [1, 5]}"}


@dataclass(frozen=True)
class Description:
    manifest: str = ""
    pattern: str = ""  # beside a manifest, it supplies the columns that the manifest lacks
    root: str = ""  # where the manifest's relative paths start
    sheet: str = ""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # only the label may have several, one a rater
    time_unit: str = "s"
    raters: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    scales: Mapping[str, Sequence[float]] = field(default_factory=dict)
    channel: str = ""
    raw: str = ""

    @property
    def source(self) -> str:
        return self.manifest or self.pattern


def is_description(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_description(path: Path) -> Description:
    require(path.stat().st_size <= _MAX_BYTES, f"{path} is too large for a description. List clips in a manifest.")
    try:
        # Every value stays text, so `01` and `no` need no quotes.
        content = yaml.load(read_text(path).expandtabs(2).replace("\xa0", " "), yaml.BaseLoader)
        require(isinstance(content, dict), "it holds no settings. Start with `manifest: labels.csv`.")
        settings = {column_name(key): _checked(column_name(key), value) for key, value in content.items() if value}
        require(settings.keys() & {"manifest", "pattern"}, "it names no clips. Add `manifest:` or `pattern:`.")
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML. Put quotes around a pattern, and mend this: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for key in settings.keys() & {"manifest", "pattern", "root"}:
        settings[key] = os.path.abspath(path.parent / os.path.expanduser(settings[key].replace("\\", "/")))
        require(key == "pattern" or os.path.exists(settings[key]), f"{path}: there is no {settings[key]}. Mend {key}.")
    return Description(**settings)


def _checked(key: str, value: Any) -> Any:
    keys = [own.name for own in fields(Description)]
    require(key in keys, f"there is no setting '{key}'. Write {' or '.join(get_close_matches(key, keys) or keys)}.")
    if key not in _MAPPINGS:
        require(isinstance(value, str), f"{key} takes one value. Put quotes around it.")
        if key in _CHOICES:
            require(fold(value) in _CHOICES[key], f"{key} is {value}. Choose from: {some(_CHOICES[key], 12)}.")
        return fold(value) if key in _CHOICES else value.strip()
    remedy = f"{key} is not understood. Write it like {key}: {_MAPPINGS[key]}"
    require(isinstance(value, dict), remedy)
    lists = {name: own if isinstance(own, list) else [own] for name, own in value.items()}
    require(all(own and all(isinstance(part, str) and part for part in own) for own in lists.values()), remedy)
    if key == "labels":
        require(all(len(own) == 1 for own in lists.values()), remedy)
        return {old: new for old, (new,) in lists.items()}
    lists = {standard_column(name): own for name, own in lists.items()}
    if key == "columns":
        require(all(len(own) == 1 or name == "label" for name, own in lists.items()), remedy)
        return {name: list(map(column_name, own)) for name, own in lists.items()}
    scales = {name: tuple(map(parse_number, own)) for name, own in lists.items()}
    require(all(len(set(ends) - {None}) == len(ends) == 2 for ends in scales.values()), remedy)
    return scales
