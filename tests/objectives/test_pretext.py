import math
from copy import deepcopy

import numpy as np
import pytest
import soundfile
import torch
import torch.nn.functional as F
from scipy.fft import dct
from sklearn.metrics import pairwise_distances_argmin

from ssl_ser.data.packing import PackedBatch
from ssl_ser.data.splits import Splits
from ssl_ser.encoders.mfcc import mfcc
from ssl_ser.encoders.whisper import log_mel
from ssl_ser.objectives import Emotion, MaskedContrastive, MaskedUnits, UtteranceContrastive
from ssl_ser.objectives.pretext import contrastive
from ssl_ser.objectives.pretext.contrastive import draw_negatives
from tests.steps import make_step, tuned_model
from tests.tiny import LAYOUTS, clip, reference_encoder, save_encoder, tone, waves


def review(objective, loss):
    return objective.review({name: value.detach() / loss.count for name, value in loss.sums.items()})


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_contrastive_loss_is_that_of_transformers(tmp_path, monkeypatch, layout, training):
    import transformers

    quiet = {f"{name}_dropout": 0.0 for name in ("hidden", "attention", "activation", "feat_proj")}
    sizes = {"num_codevectors_per_group": 6, "codevector_dim": 12, "proj_codevector_dim": 10, "layerdrop": 0.0}
    base = reference_encoder(layout=layout, **quiet, **sizes)
    reference = transformers.Wav2Vec2ForPreTraining(base.config).train(training)
    reference.wav2vec2.load_state_dict(base.state_dict())
    model = tuned_model(save_encoder(reference, tmp_path, normalise=False)).train(training)
    (objective := MaskedContrastive(negatives=7)).build(model)  # it takes the checkpoint's quantiser
    audio, frames = waves(16000, 16000, 16000), 49
    step = make_step(model, waves=audio, progress=0.0)
    masked = step.views.masked(objective.masking)
    negatives = torch.from_numpy(draw_negatives(masked.counts, 7, deepcopy(step.random)))
    noise = -torch.empty(3 * frames, 2, 6).exponential_().log()

    def gumbel_softmax(logits, tau, hard):
        soft = ((logits + (noise[masked.rows] if logits.ndim == 3 else noise.flatten(0, 1))) / tau).softmax(-1)
        return F.one_hot(soft.argmax(-1), 6) + (soft - soft.detach())

    monkeypatch.setattr(F, "gumbel_softmax", gumbel_softmax)
    monkeypatch.setattr(contrastive, "_BLOCK", 40)
    mask, sampled = torch.zeros(3 * frames, dtype=torch.bool), torch.zeros(3 * frames, 7, dtype=torch.long)
    mask[masked.rows], sampled[masked.rows] = True, masked.rows[negatives]
    theirs = reference(torch.stack(audio), None, mask.view(3, -1), sampled.view(3, frames, 7))
    ours = objective.train(training)(step)
    print(f"loss {ours.total.item():.6f} against {theirs.loss.item():.6f}")
    assert ours.count == mask.sum()
    torch.testing.assert_close(ours.total, theirs.loss, rtol=1e-5, atol=0)
    torch.testing.assert_close(ours.sums["cross_entropy"], theirs.contrastive_loss, rtol=1e-5, atol=0)
    assert review(objective, ours)[0]["code_perplexity"] == pytest.approx(theirs.codevector_perplexity.item())
    (ours.total + theirs.loss).backward()
    pairs = [(objective, reference, name) for name, _ in objective.named_parameters()]
    for name in (
        "masked_spec_embed",
        "feature_projection.layer_norm.weight",
        "encoder.layers.0.attention.v_proj.weight",
    ):
        pairs.append((model.encoder, reference.wav2vec2, name))
    for own, other, name in pairs:
        if (wanted := other.get_parameter(name).grad) is not None:
            assert (own.get_parameter(name).grad - wanted).norm() < 1e-3 * wanted.norm(), name


@pytest.mark.parametrize("seed", range(20))
def test_negatives_are_other_hidden_frames_of_the_same_clip(seed):
    random = np.random.default_rng(seed)
    counts = random.integers(0, 9, 8).tolist()
    owner, drawn = np.repeat(np.arange(8), counts), draw_negatives(counts, 200, random)
    for frame, own in enumerate(drawn):
        assert set(own) == (set(np.flatnonzero(owner == owner[frame])) - {frame} or {frame})


@pytest.mark.parametrize("length", [1, 400, 720, 3279])
@pytest.mark.parametrize("kind", [MaskedContrastive, MaskedUnits])
def test_very_short_clips_give_every_parameter_a_finite_gradient(encoders, kind, length):
    model = tuned_model(encoders["wavlm"]).train()
    (objective := kind(**({"overlap": 1.0} if kind is MaskedUnits else {}))).build(model)
    objective(make_step(model, waves=waves(length, length))).total.backward()
    trained = [own for own in (*objective.parameters(), *model.encoder.parameters()) if own.requires_grad]
    assert all(own.grad.isfinite().all() for own in trained)


def test_a_collapsed_quantiser_has_no_loss_and_is_flagged(encoders):
    model = tuned_model(encoders["wav2vec2"]).eval()
    (objective := MaskedContrastive().eval()).build(model)
    objective.eval()
    assert not review(objective, objective(make_step(model, waves=waves(16000, 24000))))[1].collapsed
    objective.quantizer.weight_proj.bias.data[::320] = 1e4
    figures, verdict = review(objective, objective(make_step(model, waves=waves(16000, 24000))))
    assert figures["cross_entropy"] == 0 and figures["code_perplexity"] == 2 and figures["chance"] == 1
    assert verdict.collapsed and "quantiser" in verdict.concern


def test_an_encoder_with_one_output_is_flagged(encoders):
    model = tuned_model(encoders["hubert"]).eval()
    (objective := MaskedUnits()).build(model)
    model.encoder.encoder.layers[-1].final_layer_norm.weight.data.zero_()
    figures, verdict = review(objective, objective(make_step(model, waves=waves(16000))))
    assert figures["spread"] < 1e-3 and verdict.collapsed


@pytest.fixture
def recorded(tmp_path):
    random, clips = np.random.default_rng(0), []
    for pitch in (200, 900, 2400):
        soundfile.write(tmp_path / f"{pitch}.wav", tone(pitch, 1, random), 16000)
        clips.append(clip(str(pitch), corpus=str(tmp_path)[1:]))
    return clips


@pytest.mark.parametrize("layer", [None, 0, 2])
def test_units_are_the_nearest_centroids_of_the_clean_audio_and_never_change(encoders, recorded, layer):
    model = tuned_model(encoders["hubert"]).eval()
    (objective := MaskedUnits(units=5, layer=layer, overlap=1.0)).build(model)
    objective.prepare(model, Splits([], unlabelled=recorded, validation=[clip("absent")]), None)
    audio = [torch.from_numpy(own.read()) for own in recorded]
    with torch.no_grad():
        packed, finder = PackedBatch.of(audio), objective.finder
        features = mfcc(packed, [49] * 3, 320) if layer is None else model.encoder(packed).states[layer]
        wanted = pairwise_distances_argmin(features * finder.scale, finder.centroids)
        for weight in model.encoder.parameters():
            weight += torch.randn_like(weight)
    step = make_step(model, waves=audio)
    counted = objective(step).sums["units"]
    assert len(set(wanted)) == 5
    assert counted.tolist() == np.bincount(wanted[step.views.masked(objective.masking).rows], minlength=5).tolist()


def test_mfccs_follow_their_definition_clip_by_clip():
    first, second = waves(8000, 5000)
    levels = log_mel(PackedBatch.of([second]), 40)[0].numpy()
    cepstra = dct(levels - levels.max(), axis=1)[:, :13] / 2
    slopes = [np.polyfit(range(5), cepstra[i - 2 : i + 3], 1)[0] for i in range(3, 28, 2)]
    found = mfcc(PackedBatch.of([first, 7 * second]), [24, 15], 320)[24:].numpy()
    np.testing.assert_allclose(found[:, :13], cepstra[1::2], atol=1e-3)
    np.testing.assert_allclose(found[1:14, 13:26], slopes, atol=1e-3)


def test_objectives_that_mask_alike_share_one_pass(encoders):
    model, passes = tuned_model(encoders["wav2vec2"]), []
    model.encoder.feature_extractor.register_forward_hook(lambda *_: passes.append(1))
    step = make_step(model, waves=waves(8000, 9000))
    for objective in (MaskedContrastive(mask_share=0.7), MaskedUnits(mask_share=0.7)):
        objective.build(model)
        objective(step)
    assert len(passes) == 1


@pytest.mark.parametrize("supervised", [False, True])
def test_the_utterance_loss_follows_its_formula(encoders, supervised):
    model, labels = tuned_model(encoders["wav2vec2"]), ["a", "a", "b", None, None]
    (objective := UtteranceContrastive(supervised=supervised, temperature=0.5)).build(model)
    clips = [clip(str(i), label=label) for i, label in enumerate(labels)]
    step = make_step(model, clips, waves(*[4000] * 5), crop=0.5, noise=1)
    loss = objective(step)
    views = torch.cat([model.layer_pooling(step.views.augmented(draw)) for draw in (0, 1)])
    z, wanted = F.normalize(objective.projection(views)).detach(), 0
    assert not torch.allclose(z[:5], z[5:])
    for i in range(10):
        others = [j for j in range(10) if j != i]
        positives = [j for j in others if j % 5 == i % 5 or (supervised and labels[i % 5] == labels[j % 5] != None)]  # noqa: E711
        below = sum(math.exp(z[i] @ z[j] / 0.5) for j in others)
        wanted -= np.mean([math.log(math.exp(z[i] @ z[j] / 0.5) / below) for j in positives])
    assert loss.sums["chance"].item() == pytest.approx(4 * 2 / 8 + 6 / 9 if supervised else 10 / 9)
    assert loss.count == 10 and loss.total.item() == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("labels", [["a"], ["a", "b"], [None, None], [None]])
def test_lone_classes_and_missing_labels_give_finite_losses_and_gradients(encoders, labels):
    clips = [clip(str(i), label=label) for i, label in enumerate(labels)]
    emotion, contrast = Emotion(mixup=0.4), UtteranceContrastive(supervised=True)
    model = tuned_model(encoders["wav2vec2"], emotion.inspect(Splits(["a", "b"], [clip("0", label="a")])))
    contrast.build(model)
    step = make_step(model, clips, waves(*[4000] * len(labels)), noise=1)
    (total := contrast(step).total + emotion(step).total).backward()
    assert total.isfinite() and all(own.grad.isfinite().all() for own in model.parameters() if own.requires_grad)
