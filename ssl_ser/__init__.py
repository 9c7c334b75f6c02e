"""Speech emotion recognition on pretrained speech encoders."""

from typing import TYPE_CHECKING, Any

from ssl_ser.errors import InputError

if TYPE_CHECKING:
    from ssl_ser.inference.recognizer import Recognizer

__version__ = "0.1.0"
__all__ = ["InputError", "Recognizer", "__version__"]


def __getattr__(name: str) -> Any:
    # Loaded on use, so that `--help` does not wait for torch.
    if name == "Recognizer":
        from ssl_ser.inference.recognizer import Recognizer

        return Recognizer
    raise AttributeError(f"module 'ssl_ser' has no attribute {name!r}")
