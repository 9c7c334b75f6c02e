"""Random starting weights, at the scales that wav2vec 2.0 was trained from."""

import torch
from torch import nn

from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.encoders.layers import PositionConvolution, RelativePositions
from ssl_ser.errors import require


@torch.no_grad()
def random_encoder(shape: Architecture) -> SpeechEncoder:
    """Always the same weights, so that a resumed run and every process start alike."""
    require(not shape.is_whisper, "--model.encoder.from_scratch takes a wav2vec2, HuBERT or WavLM, not a Whisper.")
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        encoder = SpeechEncoder(shape)
        for module in encoder.feature_extractor.modules():
            if isinstance(module, nn.Conv1d):
                nn.init.kaiming_normal_(module.weight)
        for module in encoder.encoder.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)
            elif isinstance(module, RelativePositions):
                nn.init.normal_(module.weight, std=0.02)
            elif isinstance(module, PositionConvolution):
                weight = module.conv["weight_v"].normal_(std=2 / (shape.num_conv_pos_embeddings * encoder.width) ** 0.5)
                module.conv["weight_g"].copy_(weight.norm(dim=(0, 1), keepdim=True))
    return encoder
