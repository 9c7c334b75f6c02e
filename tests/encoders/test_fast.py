"""The faster forms of the transformer, against the plain one."""

import logging
import platform
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.testing import CompileCounterWithBackend

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.fast import compiling, flash
from ssl_ser.encoders.fast.dropout import dropout
from ssl_ser.encoders.fast.integers import IntegerLinear
from ssl_ser.encoders.fast.scoring_form import scoring_form
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.models.hardware import DTYPES, autocast
from tests.runs import process

CPU = torch.device("cpu")
FAMILIES = ("wav2vec2", "hubert", "wavlm", "whisper")
on_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 needs x86")


def noise(*lengths):
    random = torch.Generator().manual_seed(0)
    return PackedBatch.of([0.1 * torch.randn(length, generator=random) for length in lengths])


def error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def output_and_gradients(encoder, audio):
    top = encoder(audio).states[-1]
    direction = torch.randn(top.shape, generator=torch.Generator().manual_seed(0))
    gradients = torch.autograd.grad(top, [own for own in encoder.parameters() if own.requires_grad], direction)
    return top.detach(), torch.cat([own.flatten() for own in gradients])


class TestAttentionKernel:
    @pytest.fixture
    def check(self, tmp_path):
        pytest.importorskip("triton")
        return partial(process, "-m", "tests.encoders.kernel_checks", program=sys.executable, TRITON_HOME=str(tmp_path))

    def test_in_tritons_interpreter(self, check):
        names = ("matches_the_plain_form", "drops_the_same_cells_in_every_kernel", "serves_a_whole_encoder")
        check(*names, TRITON_INTERPRET="1")

    def test_it_compiles_for_gpus(self, check):
        check("compiles_for_gpus")

    @pytest.mark.parametrize("outcome", [0.5, float("nan"), RuntimeError("no C compiler")], ids=str)
    def test_it_is_not_used_where_it_fails(self, monkeypatch, caplog, outcome):
        def disagreement(*_):
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        monkeypatch.setattr(flash, "disagreement", disagreement)
        monkeypatch.setattr(flash, "log", logging.getLogger("kernel"))
        assert not flash._works.__wrapped__(CPU, torch.bfloat16, 12, 64, False)
        assert "PyTorch's is used" in caplog.text


class TestCompiling:
    @pytest.fixture(autouse=True)
    def afresh(self):
        yield
        compiling._compiled.cache_clear()
        torch.compiler.reset()

    @pytest.mark.parametrize(
        ("family", "backend", "options"),
        [
            ("wavlm", "inductor", {}),
            ("hubert", "aot_eager", {"activation_checkpointing": True}),
            ("whisper", "aot_eager", {"lora_rank": 2}),
        ],
    )
    def test_layers_and_lengths_share_it_and_nothing_changes(self, encoders, monkeypatch, family, backend, options):
        counter = CompileCounterWithBackend(backend)
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counter, fullgraph=True))
        encoder = PretrainedEncoder(encoders[family], tuned_layers="all", dropout=0, **options).load().train()
        encoder.packed = True
        for audio in (noise(4000, 9000), noise(16000, 700, 5000)):
            encoder.compiled = False
            expected = output_and_gradients(encoder, audio)
            encoder.compiled = True
            assert max(map(error, output_and_gradients(encoder, audio), expected)) < 1e-4
        # Under LoRA, the first layer's input needs no gradient, which makes it a case of its own.
        assert counter.frame_count == (4 if "lora_rank" in options else 2)

    def test_without_a_compiler_it_runs_as_it_is(self, encoders, monkeypatch, caplog):
        def broken(*_):
            raise RuntimeError("no compiler")

        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=broken))
        monkeypatch.setattr(compiling, "log", logging.getLogger("compiling"))
        encoder = PretrainedEncoder(encoders["wav2vec2"]).load()
        expected = encoder(noise(4000)).states[-1]
        encoder.compiled = True
        assert encoder(noise(4000)).states[-1].equal(expected) and caplog.text.count("cannot be compiled") == 2

    def test_only_long_jobs_on_a_gpu_pay_for_it(self):
        worth = partial(compiling.worth_compiling, Architecture("wav2vec2"), passes=12)
        cuda, hour = torch.device("cuda"), 3600
        assert (worth(cuda, 10 * hour), worth(cuda, 200 * hour), worth(CPU, 200 * hour)) == (False, True, False)


class TestDropout:
    def test_it_keeps_the_mean_and_follows_torchs_seed(self):
        torch.manual_seed(0)
        first, second = (dropout(torch.ones(301, 333), 0.1) for _ in range(2))
        torch.manual_seed(0)
        assert dropout(torch.ones(301, 333), 0.1).equal(first)
        assert first.unique().tolist() == pytest.approx([0, 1 / 0.9], abs=1e-4)
        assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.004)
        assert (first + second == 0).float().mean() == pytest.approx(0.01, abs=0.002)

    @pytest.mark.parametrize("family", ["hubert", "wavlm"])
    @pytest.mark.parametrize("packed", [False, True])
    def test_attention_is_pytorchs_when_nothing_is_dropped(self, encoders, family, packed):
        found = []
        for share in (0, 1e-9):
            encoder = PretrainedEncoder(encoders[family], tuned_layers="all", dropout=share).load().train()
            encoder.packed = packed
            found.append(output_and_gradients(encoder, noise(9000, 5000, 400)))
        assert max(map(error, *found)) < 1e-5


class TestScoringForm:
    @pytest.mark.parametrize("family", FAMILIES)
    @pytest.mark.parametrize(("precision", "packed"), [("bf16", False), ("bf16", True), ("32", True)])
    def test_floats(self, encoders, family, precision, packed):
        encoder, audio = PretrainedEncoder(encoders[family]).load(), noise(30000, 400, 9000)
        expected = encoder(audio).states
        form = scoring_form(encoder, DTYPES[precision])
        form.packed = packed
        with autocast(CPU, precision):
            assert max(map(error, form(audio).states, expected)) < (1e-5 if precision == "32" else 0.05)
        assert all(map(torch.equal, encoder(audio).states, expected))

    @on_x86
    @pytest.mark.parametrize("family", FAMILIES)
    def test_integers(self, encoders, family):
        encoder, audio = PretrainedEncoder(encoders[family]).load(), noise(30000, 400, 9000)
        assert 1e-4 < error(scoring_form(encoder, torch.int8)(audio).states[-1], encoder(audio).states[-1]) < 0.08

    def test_adapters_are_merged(self, encoders):
        encoder = PretrainedEncoder(encoders["wavlm"], lora_rank=2).load()
        torch.nn.init.normal_(encoder.encoder.layers[0].attention.v_proj.lora_up)
        found, expected = (own(noise(4000)).states[-1] for own in (scoring_form(encoder, torch.float32), encoder))
        assert error(found, expected) < 1e-5

    @on_x86
    @pytest.mark.parametrize(("taps", "stride"), [(1, 1), (2, 2), (3, 2)])
    def test_quiet_frames_survive_integers_beside_loud_ones(self, taps, stride):
        torch.manual_seed(0)
        weight, x = torch.randn(24, 128, taps), torch.randn(41, 128) * torch.logspace(-6, 3, 41)[:, None]
        found = IntegerLinear(weight.mT.flatten(1), None, taps, stride)(x.clone())
        assert max(map(error, found, F.conv1d(x.T, weight, stride=stride).T)) < 0.03

    @on_x86
    def test_integer_sums_do_not_overflow(self):
        layer = IntegerLinear(torch.eye(32)[:1].repeat(4, 2), torch.ones(4))  # which the rotation makes all largest
        found = layer(torch.eye(32)[:1].repeat(3, 2) * torch.tensor([[1.0], [-1.0], [0.0]]))
        torch.testing.assert_close(found, torch.tensor([[3.0], [-1.0], [1.0]]).expand(3, 4), atol=1e-4, rtol=0)
