"""Reading an encoder's files from the Hugging Face hub, a transformers folder, or a model folder of this package."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ssl_ser.encoders.architecture import FAMILIES, Architecture
from ssl_ser.errors import InputError, require, some
from ssl_ser.storage import check_format, read_json

# The encoder's part of a model folder; `models/folder.py` writes it.
MODEL_FORMAT = 1
MODEL_DESCRIPTION, MODEL_WEIGHTS = "model.json", "model.safetensors"
PUBLISHED = "encoder"  # beside the model folder of a run with a pretext task: its encoder, for transformers
MASK_EMBEDDING = "masked_spec_embed"
PRETRAINING_PARTS = (MASK_EMBEDDING, "quantizer.", "project_q.", "project_hid.")

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_OPTION = "--model.encoder.checkpoint"
_FAMILY_PREFIX = re.compile(rf"^({'|'.join(FAMILIES)}|model)\.")
WEIGHT_NORM = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}
_WHISPER_PARTS = {
    "encoder.conv": "feature_extractor.conv",
    "embed_positions": "pos_conv_embed",
    "self_attn_layer_norm": "layer_norm",
    "self_attn": "attention",
    "fc1": "feed_forward.intermediate_dense",
    "fc2": "feed_forward.output_dense",
}


class EncoderFiles:
    def __init__(self, checkpoint: str) -> None:
        self.name = checkpoint
        folder = Path(checkpoint).expanduser()
        folder = folder / "model" if (folder / "model" / MODEL_DESCRIPTION).is_file() else folder
        self.folder = folder if folder.is_dir() else None
        self.own = self.folder is not None and (folder / MODEL_DESCRIPTION).is_file()
        require(
            self.folder or (re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", checkpoint) and not folder.exists()),
            f"Encoder '{checkpoint}' is not a folder. Set {_OPTION} to a hub name, a transformers folder or a run.",
        )

    def architecture(self) -> Architecture:
        if self.folder and self.own:
            stored = read_description(self.folder)["encoder"]
            require(
                "class" not in stored,
                f"The encoder of {self.name} is a {stored.get('class')}, and this recipe takes a transformer. "
                f"Set {_OPTION} to a wav2vec2, HuBERT, WavLM or Whisper, or a run of one.",
            )
            return Architecture.from_config(stored, self.name)
        path = self._find("config.json")
        if path is None:
            raise InputError(f"Encoder '{self.name}' has no config.json. Set {_OPTION} to a saved or finished model.")
        config = read_json(path)
        Architecture.from_config(config, self.name)
        # A checkpoint without preprocessing settings gets transformers' default.
        preprocessing = {"do_normalize": True}
        if path := self._find("preprocessor_config.json"):
            preprocessing |= read_json(path)
        elif path := self._find("processor_config.json"):
            preprocessing |= read_json(path).get("feature_extractor", {})
        rate = preprocessing.get("sampling_rate", 16000)
        require(rate == 16000, f"Encoder '{self.name}' takes {rate} Hz audio. Choose one that takes 16000 Hz.")
        return Architecture.from_config(config | {"do_normalize": preprocessing["do_normalize"]}, self.name)

    def tensors(self) -> dict[str, Tensor]:
        """All tensors, with the encoder's under this package's names."""
        tensors = {name: tensor for path in self._weight_files() for name, tensor in read_tensors(path).items()}
        if self.folder and self.own:
            published = self.folder.absolute().parent / PUBLISHED / MODEL_WEIGHTS
            heads = read_tensors(published) if published.is_file() else {}
            own = {name.removeprefix("encoder."): tensor for name, tensor in tensors.items()}
            return {name: tensor for name, tensor in heads.items() if name.startswith(PRETRAINING_PARTS)} | own
        return {_own_name(name): tensor for name, tensor in tensors.items()}

    def _weight_files(self) -> list[Path]:
        for name in _WEIGHT_FILES:
            if path := self._find(name):
                return [path]
            if index := self._find(f"{name}.index.json"):
                return [path for shard in set(read_json(index)["weight_map"].values()) if (path := self._find(shard))]
        raise InputError(f"Encoder '{self.name}' has no {' or '.join(_WEIGHT_FILES)}. Set {_OPTION} to one that has.")

    def _find(self, name: str) -> Path | None:
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        return _from_hub(self.name, name)


def _from_hub(repository: str, name: str) -> Path | None:
    """A file that was downloaded before is used as it is: runs start offline, and resume on the same weights."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        if cached := try_to_load_from_cache(repository, name):
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"Encoder '{repository}' is neither a folder nor a model on the Hugging Face hub. Check {_OPTION}; "
            "for a private or gated model, run `hf auth login`."
        ) from error
    except Exception as error:  # the hub's client raises its HTTP library's errors, which differ between releases
        raise InputError(
            f"Encoder '{repository}' is not a folder, and could not be downloaded: the Hugging Face hub is "
            f"unreachable, or refused {name} "
            f"({type(error.__cause__ or error).__name__}). Check the name and the network, or set {_OPTION} to a "
            "folder that holds the model."
        ) from error


def read_description(folder: Path) -> dict[str, Any]:
    description = read_json(folder / MODEL_DESCRIPTION)
    check_format(description, MODEL_FORMAT, folder / MODEL_DESCRIPTION)
    return description


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise InputError(
            f"{path} is missing, damaged or more than plain tensors. Copy or download it again."
        ) from error


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    path.touch()
    usual = path.stat().st_mode
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path, {"format": "pt"})
    path.chmod(usual)  # safetensors writes for the owner alone, but a shipped folder should be readable as any other


def assign_tensors(module: nn.Module, tensors: Mapping[str, Tensor], source: object) -> None:
    """Give `module` every one of its tensors, in fp32. None is ever left at a random start."""
    expected = module.state_dict()
    wrong = [name for name, own in expected.items() if name not in tensors or tensors[name].shape != own.shape]
    require(
        not wrong,
        f"{source} lacks {len(wrong)} tensors, or has them in other shapes: {some(wrong, 5)}. "
        "Its weights do not match its configuration; use a complete copy.",
    )
    module.load_state_dict({name: tensors[name].float() for name in expected}, assign=True)


def _own_name(name: str) -> str:
    for theirs, ours in (WEIGHT_NORM | _WHISPER_PARTS).items():
        name = name.replace(theirs, ours)
    return _FAMILY_PREFIX.sub("", name)
