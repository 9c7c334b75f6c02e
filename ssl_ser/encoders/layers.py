"""The transformer's parts, under transformers' tensor names. Frames are [frames, width], with clips end to end."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.fast.compiling import Runner
from ssl_ser.encoders.fast.dropout import Dropout
from ssl_ser.encoders.layouts import GatedBias, Layout
from ssl_ser.encoders.lora import LoraLinear
from ssl_ser.encoders.whisper import PositionTable


class FeatureProjection(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        channels = shape.conv_dim[-1]
        self.layer_norm = nn.LayerNorm(channels, shape.layer_norm_eps) if shape.feat_proj_layer_norm else nn.Identity()
        self.projection = nn.Linear(channels, shape.hidden_size)
        self.dropout = Dropout(shape.feat_proj_dropout)

    def forward(self, x: Tensor) -> Tensor:
        # From here on the residual stream is fp32: large pre-norm encoders overflow half precision.
        return self.dropout(self.projection(self.layer_norm(x.float()))).float()


class PositionConvolution(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width, taps = shape.hidden_size, shape.num_conv_pos_embeddings
        direction = torch.empty(width, width // shape.num_conv_pos_embedding_groups, taps)
        self.conv = nn.ParameterDict(
            {"weight_g": torch.ones(1, 1, taps), "weight_v": direction.uniform_(-1, 1), "bias": torch.zeros(width)}
        )

    def filters(self) -> Tensor:
        direction = self.conv["weight_v"]
        return direction * (self.conv["weight_g"] * direction.square().sum((0, 1), keepdim=True).rsqrt())

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        return F.gelu(layout.convolve(x, self.filters(), self.conv["bias"]))


class RelativePositions(nn.Module):
    """WavLM's learned bias for each distance: exact when near, in logarithmic buckets when far."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(shape.num_buckets, shape.num_attention_heads))
        self.max_distance = shape.max_bucket_distance

    def forward(self, length: int) -> Tensor:
        """-> [heads, offsets from 1 - length to length - 1]"""
        one_side = len(self.weight) // 2
        exact = one_side // 2
        offsets = torch.arange(1 - length, length, device=self.weight.device)
        distances = offsets.abs()
        far = (distances.clamp(min=exact) / exact).log() / math.log(self.max_distance / exact) * (one_side - exact)
        buckets = torch.where(distances < exact, distances, (exact + far).long().clamp(max=one_side - 1))
        return self.weight[buckets + one_side * (offsets > 0)].T


class Attention(nn.Module):
    def __init__(self, shape: Architecture, first: bool) -> None:
        super().__init__()
        width, self.heads, self.dropout = shape.hidden_size, shape.num_attention_heads, shape.attention_dropout
        self.q_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(3))
        self.k_proj = nn.Linear(width, width, bias=not shape.is_whisper)
        self.gated = gated = shape.model_type == "wavlm"
        self.rel_attn_embed = RelativePositions(shape) if gated and first else None
        if gated:
            self.gru_rel_pos_const = nn.Parameter(torch.ones(1, self.heads, 1, 1))
            self.gru_rel_pos_linear = nn.Linear(width // self.heads, 8)
        self.joined: nn.Module | None = None  # the three projections as one, in the scoring form

    def forward(self, x: Tensor, join: bool) -> tuple[Tensor, Tensor | None]:
        """Queries, keys and values as [frames, 3, heads, size], and WavLM's gate. `join` saves a GPU's kernels."""
        if self.joined is not None:
            qkv = self.joined(x)
        elif join and not isinstance(self.q_proj, LoraLinear):
            qkv = F.linear(x, *self.joined_weights())
        else:
            qkv = torch.cat([self.q_proj(x), self.k_proj(x), self.v_proj(x)], 1)
        return qkv.unflatten(1, (3, self.heads, -1)), self._gate(x) if self.gated else None

    def joined_weights(self) -> tuple[Tensor, Tensor]:
        parts = (self.q_proj, self.k_proj, self.v_proj)
        biases: list[Tensor] = [torch.zeros_like(self.q_proj.bias) if own.bias is None else own.bias for own in parts]
        return torch.cat([own.merged() if isinstance(own, LoraLinear) else own.weight for own in parts]), torch.cat(
            biases
        )

    def _gate(self, x: Tensor) -> Tensor:
        scores = self.gru_rel_pos_linear(x.unflatten(1, (self.heads, -1)))
        update, reset = scores.unflatten(2, (2, 4)).sum(3).sigmoid().unbind(2)
        return update * (reset * self.gru_rel_pos_const.flatten() - 1) + 2


class FeedForward(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.intermediate_dense = nn.Linear(shape.hidden_size, shape.intermediate_size)
        self.dropout = Dropout(shape.activation_dropout)
        self.output_dense = nn.Linear(shape.intermediate_size, shape.hidden_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.output_dense(self.dropout(F.gelu(self.intermediate_dense(x))))


class Layer(nn.Module):
    def __init__(self, shape: Architecture, first: bool) -> None:
        super().__init__()
        self.pre_norm = shape.do_stable_layer_norm
        self.attention = Attention(shape, first)
        self.layer_norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.feed_forward = FeedForward(shape)
        self.final_layer_norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.dropout = Dropout(shape.hidden_dropout)

    def forward(self, x: Tensor, layout: Layout, positions: Tensor | None, run: Runner) -> Tensor:
        qkv, gate = run(Layer._before_attention, self, x, layout.packed)
        bias = None if gate is None or positions is None else GatedBias(gate, positions)
        attended = layout.attend(qkv, bias, self.attention.dropout if self.training else 0.0)
        return run(Layer._after_attention, self, x, attended)

    def _before_attention(self, x: Tensor, join: bool) -> tuple[Tensor, Tensor | None]:
        return self.attention(self.layer_norm(x) if self.pre_norm else x, join)

    def _after_attention(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.dropout(self.attention.out_proj(attended.flatten(1)))
        if self.pre_norm:
            return x + self.dropout(self.feed_forward(self.final_layer_norm(x)))
        x = self.layer_norm(x)
        return self.final_layer_norm(x + self.dropout(self.feed_forward(x)))


class Transformer(nn.Module):
    """State 0 is `embed`'s output, and state i is layer i's."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.pre_norm = shape.do_stable_layer_norm
        self.pos_conv_embed = PositionTable(shape) if shape.is_whisper else PositionConvolution(shape)
        has_norm = not (self.pre_norm and shape.truncated)
        self.layer_norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps) if has_norm else nn.Identity()
        self.dropout = Dropout(shape.hidden_dropout)
        self.layers = nn.ModuleList(Layer(shape, first=i == 0) for i in range(shape.num_hidden_layers))

    def embed(self, x: Tensor, layout: Layout) -> Tensor:
        x = x + self.pos_conv_embed(x, layout)
        return self.dropout(x if self.pre_norm else self.layer_norm(x))

    def positions(self, layout: Layout) -> Tensor | None:
        attention = self.layers[0].attention
        assert isinstance(attention, Attention)
        table = attention.rel_attn_embed
        return None if table is None else layout.position_bias(table(layout.longest))
