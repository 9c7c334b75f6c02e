import pytest
import torch

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.lora import merged_state
from ssl_ser.encoders.pretrained import PretrainedEncoder
from tests.tiny import FAMILIES, LAYOUTS, reference_encoder, save_encoder, waves

AUDIO = PackedBatch.of(waves(4000, 900, 7000))


def loss(encoder):
    return sum(state.sin().mean() for state in encoder(AUDIO).states)


@pytest.mark.parametrize("family", FAMILIES)
def test_lora_changes_the_output_and_merges(encoders, family):
    plain = PretrainedEncoder(encoders[family]).load()
    adapted = PretrainedEncoder(encoders[family], lora_rank=2).load()
    before = plain(AUDIO).states[-1]
    torch.testing.assert_close(adapted(AUDIO).states[-1], before)
    trainable = {name: own for name, own in adapted.named_parameters() if own.requires_grad}
    assert len(trainable) == 3 * 2 * 2 and all("lora_" in name for name in trainable)
    loss(adapted).backward()
    assert all(own.grad.any() for name, own in trainable.items() if "lora_up" in name)
    torch.optim.Adam(trainable.values(), 0.01).step()
    after = adapted(AUDIO).states[-1]
    assert (after - before).abs().max() > 0.01
    plain.load_state_dict(merged_state(adapted))
    torch.testing.assert_close(plain(AUDIO).states[-1], after, atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("tuned", "frozen_states"), [(0, 4), (1, 3), (3, 1), (99, 1), ("all", 0)])
def test_frozen_states_ignore_dropout_and_training(tmp_path, layout, tuned, frozen_states):
    encoder = PretrainedEncoder(save_encoder(reference_encoder("wavlm", layout), tmp_path), tuned_layers=tuned).load()
    calm, noisy = encoder.eval()(AUDIO).states, encoder.train()(AUDIO).states
    expected = [index >= frozen_states for index in range(4)]
    assert encoder.frozen_states == frozen_states
    assert [not torch.equal(a, b) for a, b in zip(calm, noisy, strict=True)] == expected
    assert [state.requires_grad for state in noisy] == expected
    assert not any(own.requires_grad for own in encoder.feature_extractor.parameters())


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("options", [{"tuned_layers": "all"}, {"tuned_layers": 2}, {"lora_rank": 2}], ids=str)
def test_activation_checkpointing_saves_memory_and_keeps_gradients(encoders, options, packed):
    gradients, saved = [], []
    for checkpointing in (False, True):
        torch.manual_seed(0)
        encoder = PretrainedEncoder(encoders["wavlm"], activation_checkpointing=checkpointing, **options).load().train()
        encoder.packed, sizes = packed, []
        with torch.autograd.graph.saved_tensors_hooks(lambda x, s=sizes: s.append(x.numel()) or x, lambda x: x):
            total = loss(encoder)
        total.backward()
        gradients.append([own.grad for own in encoder.parameters() if own.requires_grad])
        saved.append(sum(sizes))
    torch.testing.assert_close(*gradients)
    assert saved[1] < 0.75 * saved[0]


@pytest.mark.parametrize("options", [{"tuned_layers": "all", "tune_convolutions": True}, {"tuned_layers": 1}], ids=str)
def test_one_folds_training_never_reaches_the_next_ones_encoder(encoders, options):
    source = PretrainedEncoder(encoders["hubert"], **options)
    first = source.load()
    before = first.fingerprints(4)
    loss(first).backward()
    torch.optim.SGD([own for own in first.parameters() if own.requires_grad], 0.1).step()
    second = source.load()
    assert first.fingerprints(4) != before == second.fingerprints(4)
    for one, other in zip(first.parameters(), second.parameters(), strict=True):
        assert (one.data_ptr() == other.data_ptr()) != one.requires_grad


def test_fingerprints_change_from_the_changed_layer_up(encoders):
    whole = PretrainedEncoder(encoders["hubert"]).load()
    before = whole.fingerprints(4)
    assert PretrainedEncoder(encoders["hubert"], num_layers=2, dropout=0.5).load().fingerprints(3) == before[:4]
    whole.encoder.layers[1].layer_norm.bias[0] += 1
    assert [a == b for a, b in zip(whole.fingerprints(4), before, strict=True)] == [True, True, True, False, False]
