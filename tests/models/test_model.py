from dataclasses import replace

import numpy as np
import pytest
import torch

from ssl_ser.data.batches import BatchReader
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.packing import PackedBatch
from ssl_ser.data.store import TensorStore
from ssl_ser.encoders.base import Frames
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.models.heads import ClassHead, ValueHead
from ssl_ser.models.layer_pooling import WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.standardiser import Moments, Standardiser
from ssl_ser.models.time_pooling import Attentive, Mean, MeanAndDeviation
from tests.tiny import FAMILIES, LAYOUTS, reference_encoder, save_encoder, waves

POOLINGS = (Mean, MeanAndDeviation, Attentive)


def build(checkpoint, pooling=Mean, **options):
    encoder = PretrainedEncoder(checkpoint, **options).load()
    model = EmotionModel(encoder, pooling(), WeightedLayers(), [ClassHead("label", "abc")])
    for parameter in model.time_pooling.parameters():
        torch.nn.init.normal_(parameter)
    return model.eval()


def probabilities(model, clips):
    predictions = model.predict(model.embed(model.pool(PackedBatch.of(clips))))
    return np.array([list(own.probabilities.values()) for own in predictions])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_clip_does_not_depend_on_its_neighbours(tmp_path, family, layout):
    checkpoint, (short, long) = save_encoder(reference_encoder(family, layout), tmp_path), waves(16000, 15 * 16000)
    for pooling in POOLINGS:
        model = build(checkpoint, pooling)
        alone = probabilities(model, [short])[0]
        for model.encoder.packed in (False, True):
            np.testing.assert_allclose(probabilities(model, [long, short])[1], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("family", ["hubert", "wavlm"])
def test_short_silent_and_clipped_audio_stays_finite(encoders, family, packed, dtype):
    batches = [waves(length, length) for length in (0, 1, 399, 400, 3279)]
    batches += [[torch.zeros(4000)], [waves(4000)[0].sign(), torch.ones(4000)]]
    for pooling in POOLINGS:
        model = build(encoders[family], pooling, tuned_layers="all", tune_convolutions=True).train()
        model.encoder.packed = packed
        for clips in batches:
            with torch.autocast("cpu", dtype, enabled=dtype is not None):
                vectors = model.pool(PackedBatch.of(clips))
            assert vectors.dtype == torch.float32 and vectors.isfinite().all()
            (1e-6 * model.embed(vectors).mean()).backward()
        assert all(own.grad.isfinite().all() for own in model.parameters() if own.grad is not None)


def test_layerdrop_never_shifts_the_states(tmp_path):
    checkpoint = save_encoder(reference_encoder(layerdrop=0.5), tmp_path)
    model, audio = build(checkpoint, tuned_layers="all", dropout=0.0), PackedBatch.of(waves(800))
    expected = model.pool(audio)
    assert expected.shape[1] == 4
    assert all(torch.equal(model.train().pool(audio), expected) for _ in range(100))


def test_pooling_against_numpy():
    x = torch.randn(7, 4)
    frames, first, second = Frames([x], [2, 5]), x[:2].numpy(), x[2:].numpy()
    expected = [[*own.mean(0), *own.std(0)] for own in (first, second)]
    np.testing.assert_allclose(MeanAndDeviation()(frames)[:, 0], expected, atol=1e-3)
    attentive = Attentive()
    attentive.build(4)
    torch.testing.assert_close(attentive(frames), Mean()(frames))


def test_each_corpus_is_standardised_by_itself():
    vectors = torch.cat([torch.randn(50, 2, 3) * 3 + 1000, torch.randn(30, 2, 3) - 5])
    member = np.array([[1] * 50 + [0] * 30, [0] * 50 + [1] * 30])
    standardiser = Standardiser(["a", "b"], "a", 2, 3)
    standardiser.fit(Moments.of(vectors[:7], member[:, :7]) + Moments.of(vectors[7:], member[:, 7:]))
    for part in standardiser(vectors, ["a"] * 50 + ["b"] * 30).split([50, 30]):
        np.testing.assert_allclose(part.mean(0), 0, atol=1e-4)
        np.testing.assert_allclose(part.std(0, correction=0), 1, atol=1e-4)


def test_running_statistics_move_only_tuned_states_of_present_corpora():
    standardiser, member = Standardiser(["a", "b"], "a", 2, 1), np.array([[1] * 50, [0] * 50])
    torch.manual_seed(0)
    for _ in range(40):
        standardiser.follow(Moments.of(2 * torch.randn(50, 2, 1) + 10, member), first_state=1)
    standardiser.follow(Moments.of(torch.full((50, 2, 1), torch.nan), member), first_state=1)
    np.testing.assert_allclose(standardiser.mean.flatten(), [0, 10, 0, 0], atol=0.5)
    np.testing.assert_allclose(standardiser.variance.flatten(), [1, 4, 1, 1], atol=1)


def test_values_return_in_their_scale_and_are_clipped():
    head = ValueHead("arousal", 1, 5)
    assert head.decode(torch.tensor([[head.encode(2)], [-3], [3]])) == [2, 1, 5]


class TestFeatureCache:
    @pytest.fixture
    def hits(self, source, tmp_path):
        data = EmotionData(str(source))
        clips, _ = data.usable(data.list_corpora()["train"][:4])

        def run(model, indices=(0, 1, 2, 3), arithmetic="32", change=lambda clip: clip):
            cache = model.feature_cache(TensorStore(tmp_path / "cache", 1e9), arithmetic)
            batch = BatchReader([change(clip) for clip in clips], cache)[list(indices)]
            direct = model.pool(PackedBatch.of([clips[i].read() for i in indices]))
            torch.testing.assert_close(model.pool_batch(batch, cache), direct, atol=1e-5, rtol=0)
            return sum(batch.cached)

        return run

    @pytest.mark.parametrize("options", [{}, {"tuned_layers": 2}, {"tuned_layers": "all"}, {"lora_rank": 2}], ids=str)
    def test_cached_and_fresh_clips_mix(self, hits, encoders, options):
        model = build(encoders["wavlm"], **options)
        assert [hits(model, [2, 0]), hits(model), hits(model)] == [0, 2, 4]

    def test_a_stem_is_cached_only_if_it_is_frozen_and_fits(self, encoders, tmp_path):
        def cached(hours, **options):
            model = build(encoders["wavlm"], **options)
            return model.feature_cache(TensorStore(tmp_path, 20e9), "32", hours * 3600) is not None

        assert cached(10, tuned_layers="all") and cached(500, tuned_layers=2)
        assert not cached(500, tuned_layers="all") and not cached(1, tuned_layers="all", tune_convolutions=True)

    def test_recipes_share_lower_layers(self, hits, encoders):
        shallow, deep = build(encoders["hubert"], num_layers=1), build(encoders["hubert"])
        assert [hits(deep), hits(shallow), hits(deep, change=lambda clip: replace(clip, path="moved"))] == [0, 4, 4]

    def test_audio_weights_preprocessing_and_precision_are_in_the_key(self, hits, encoders, tmp_path):
        model = build(encoders["wav2vec2"])
        hits(model)
        assert hits(model, change=lambda clip: replace(clip, content=clip.content[::-1])) == 0
        assert hits(model, arithmetic="bf16") == 0
        assert hits(build(encoders["wav2vec2"], MeanAndDeviation)) == 0
        assert hits(build(save_encoder(reference_encoder(), tmp_path / "raw", normalise=False))) == 0
        assert hits(model) == 4
        model.trim_silence = True
        assert [hits(model), hits(model)] == [0, 4]
        model.encoder.encoder.layers[2].layer_norm.bias += 1
        assert hits(model) == 0
