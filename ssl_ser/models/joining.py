"""Joining trained models into one, which averages their calibrated probabilities and their ratings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ssl_ser.encoders.base import Encoder
from ssl_ser.models.ensemble import AveragedClasses, AveragedRating, MemberLayers, ModelEnsemble, Tap
from ssl_ser.models.heads import Head, ValueHead
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.standardiser import Standardiser
from ssl_ser.models.time_pooling import Mean

_DEFAULTS = "member-defaults"  # names the statistics if no other name gives every member its own default


def join_models(members: Sequence[EmotionModel]) -> EmotionModel:
    """The members must agree on their classes and on `per_speaker`. The outcome takes over their parts."""
    parts = [part for own in members for part in (own.time_pooling, own.layer_pooling, *own.heads)]
    trained = [part.state_dict() for part in parts]  # building a model makes these parts' weights afresh
    encoders, places = _distinct([own.encoder for own in members])
    all_trim = all(own.trim_silence for own in members)  # then it is done once, while decoding
    taps = [
        Tap(place, own.trim_silence and not all_trim, own.encoder.state_count)
        for own, place in zip(members, places, strict=True)
    ]
    standardisers = [own.standardiser for own in members]
    domains, default = _domains(standardisers)
    model = EmotionModel(
        ModelEnsemble(encoders, [own.time_pooling for own in members], taps),
        Mean(),
        MemberLayers([own.layer_pooling for own in members], [own.mean.shape[1:] for own in standardisers]),
        _heads(members),
        domains,
        default,
        all_trim,
        members[0].per_speaker,
    )
    for part, tensors in zip(parts, trained, strict=True):
        part.load_state_dict(tensors, assign=True)
    model.standardiser.load_state_dict({kind: _joined(standardisers, domains, kind) for kind in ("mean", "variance")})
    return model.requires_grad_(False).eval()


def _distinct(encoders: Sequence[Encoder]) -> tuple[list[Encoder], list[int]]:
    """The encoders to keep, and each member's among them. One that is another's lowest layers is left out."""
    prints = [own.fingerprints(own.state_count) for own in encoders]
    deepest_first = sorted(range(len(encoders)), key=lambda i: -len(prints[i]))
    holders = [next(i for i in deepest_first if prints[i][: len(own)] == own) for own in prints]
    kept = sorted(set(holders))
    return [encoders[i] for i in kept], [kept.index(i) for i in holders]


def _heads(members: Sequence[EmotionModel]) -> list[Head]:
    widths, heads = [own.embedding_size for own in members], list[Head]()
    if members[0].labels:
        heads.append(AveragedClasses("label", members[0].labels, [own.head_of["label"] for own in members], widths))
    for column in members[0].target_columns:
        rating = [head for own in members if isinstance(head := own.head_of.get(column), ValueHead)]
        if len(rating) == len(members):
            low, high = min(own.low for own in rating), max(own.high for own in rating)
            heads.append(AveragedRating(column, low, high, rating, widths))
    return heads


def _domains(standardisers: Sequence[Standardiser]) -> tuple[list[str], str]:
    """Every member's names, and one under which each member has its own default."""
    names = list(dict.fromkeys(name for own in standardisers for name in own.domains))
    candidates = [*(own.default for own in standardisers), _DEFAULTS]
    default = next(name for name in candidates if all(_meant(own, name) == own.default for own in standardisers))
    return list(dict.fromkeys([*names, default])), default


def _meant(standardiser: Standardiser, name: str) -> str:
    return name if name in standardiser.domains and name != _DEFAULTS else standardiser.default


def _joined(standardisers: Sequence[Standardiser], domains: Sequence[str], kind: str) -> Tensor:
    rows = (getattr(own, kind)[[own.domains.index(_meant(own, name)) for name in domains]] for own in standardisers)
    return torch.cat([own.flatten(1) for own in rows], 1)[:, None]
