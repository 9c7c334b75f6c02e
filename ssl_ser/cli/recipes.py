"""Finding the shipped recipes, in a checkout or an installed wheel."""

from pathlib import Path

from ssl_ser.errors import require

_FOLDER = "lightning_configs"


def shipped_recipes() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / _FOLDER if (package / _FOLDER).is_dir() else package.parent / _FOLDER
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_config(name: str) -> Path:
    """A file as it is; else `lightning_configs/x.yaml`, `x.yaml` and `x` all mean the shipped recipe x."""
    path, recipes = Path(name).expanduser(), shipped_recipes()
    if path.is_file():
        return path
    require(
        path.stem in recipes and str(path.parent) in (".", _FOLDER),
        f"There is no config file {name}. Give a YAML file, or one of the recipes: {', '.join(recipes)}.",
    )
    return recipes[path.stem]
