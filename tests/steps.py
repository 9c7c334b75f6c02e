"""A training step made by hand."""

import numpy as np

from ssl_ser.data.augmentation import Augmentation
from ssl_ser.data.batches import Batch
from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.models.layer_pooling import WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.time_pooling import Mean
from ssl_ser.objectives.base import Step
from ssl_ser.objectives.views import Views
from tests.tiny import clip


def make_step(model, clips=None, waves=None, progress=1.0, unlabelled=None, seed=0, **augmentation):
    clips = clips or [clip(str(i)) for i in range(len(waves))]
    batch = Batch(list(range(len(clips))), clips, [False] * len(clips), waves and PackedBatch.of(waves), None, None, [])
    views = Views(model, batch, np.random.default_rng(seed), lambda vectors: vectors, Augmentation(**augmentation))
    return Step(views, unlabelled or [own.label is None for own in clips], progress)


def tuned_model(checkpoint, heads=(), **options):
    encoder = PretrainedEncoder(str(checkpoint), **{"tuned_layers": "all", "dropout": 0.0} | options).load()
    return EmotionModel(encoder, Mean(), WeightedLayers(8, dropout=0.0), list(heads))
