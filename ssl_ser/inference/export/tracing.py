"""The model's own modules, traced on one clip of any length."""

import logging
import warnings

import torch
from torch import Tensor, nn

from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE
from ssl_ser.encoders.layouts import SingleLayout
from ssl_ser.models.heads import Head
from ssl_ser.models.model import EmotionModel

OPSET = 20
_FRAME, _MARGIN = 320, 5  # as in `trim_silence`


class OneClip(nn.Module):
    """[time] -> each head's scores, then the embedding."""

    def __init__(self, model: EmotionModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, wave: Tensor) -> tuple[Tensor, ...]:
        model, encoder = self.model, self.model.transformer("ONNX export")
        x = encoder.feature_projection(encoder.feature_extractor.one_clip(wave))
        states = encoder.run_states(x, SingleLayout(x.shape[0]), range(encoder.state_count))
        embedding = model.embed(model.time_pooling.one_clip(states))
        return *(head.scores(head(embedding))[0] for head in heads_in_order(model)), embedding[0]


class Preparation(nn.Module):
    """Pads to one frame, and trims as `trim_silence` does. It is traced apart, as its output's length is data."""

    def __init__(self, trim: bool) -> None:
        super().__init__()
        self.trim = trim

    def forward(self, wave: Tensor) -> Tensor:
        wave = torch.cat([wave, wave.new_zeros(torch.sym_max(0, MIN_SAMPLES - wave.shape[0]))])
        if not self.trim:
            return wave
        levels = 10 * (wave.unfold(0, _FRAME, _FRAME).var(1, correction=0) + 1e-12).log10()
        frames = torch.arange(levels.shape[0])
        tenth = (1 - (frames - frames.max() / 10).abs()).clamp(min=0)  # the weights that interpolate the quantile
        noise, loudest = (levels.sort().values * tenth).sum(), levels.max()
        loud = levels >= torch.minimum(torch.maximum(noise + 6, loudest - 40), loudest - 15)
        first, last = torch.where(loud, frames, frames.max()).min(), torch.where(loud, frames, 0).max()
        place = torch.arange(wave.shape[0])
        inside = (place >= (first - _MARGIN) * _FRAME) & (place < (last + 1 + _MARGIN) * _FRAME)
        return wave[inside | (frames.max() < 2 * _MARGIN)]


def heads_in_order(model: EmotionModel) -> list[Head]:
    return sorted(model.head_of.values(), key=lambda head: head is not model.emotion_head)


def trace(module: nn.Module, outputs: int) -> torch.onnx.ONNXProgram:
    """For a module of one waveform."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)  # it warns of every optional package that is not installed
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning), torch.no_grad():
            program = torch.onnx.export(
                module.eval(),
                (torch.zeros(3 * SAMPLE_RATE),),
                input_names=["wave"],
                output_names=[f"output_{index}" for index in range(outputs)],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=OPSET,
                optimize=False,  # its rules take a small epsilon for zero; runtimes optimise as they load
                verbose=False,
            )
    finally:
        log.setLevel(level)
    assert program is not None
    return program
