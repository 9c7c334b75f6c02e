"""The extended Geneva Minimalistic Acoustic Parameter Set (Eyben et al., 2016), as openSMILE computes it."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.encoders.base import Encoder, EncoderSource, TrainingAudio
from ssl_ser.encoders.engineered.fixed import FixedEncoder
from ssl_ser.errors import require

_LEAST_SAMPLES = SAMPLE_RATE // 10  # openSMILE answers NaN for a clip shorter than its longest window
_LOUDEST = 32767 / 32768  # it converts to 16 bits, and a sample beyond this would wrap round


class EgemapsEncoder(FixedEncoder):
    width = 88

    def __init__(self) -> None:
        super().__init__()
        _require_opensmile()

    def describe(self, wave: Tensor) -> Tensor:
        require(not wave.requires_grad, "openSMILE's features have no gradient. Choose --conditions other than fgsm.")
        samples = F.pad(wave.cpu().clamp(-1, _LOUDEST), (0, max(0, _LEAST_SAMPLES - len(wave))))
        return torch.tensor(_extractor()(samples.numpy(), SAMPLE_RATE).reshape(1, self.width), device=wave.device)


class Egemaps(EncoderSource):
    """eGeMAPS v02's 88 statistics. It needs the `opensmile` extra, whose licence rules out commercial products."""

    def check(self) -> None:
        _require_opensmile()

    def build(self, audio: TrainingAudio) -> Encoder:
        return EgemapsEncoder()


def _require_opensmile() -> None:
    require(
        find_spec("opensmile"),
        "eGeMAPS features need openSMILE, which is optional because its licence rules out commercial products. "
        "Run `pip install opensmile`, or train with the recipe prosody_svm, which does without it.",
    )


@cache
def _extractor() -> Any:
    import opensmile

    return opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
