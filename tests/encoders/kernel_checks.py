"""The attention kernel without a GPU. Triton chooses its mode on import, so each check is a process of its own."""

import sys

import torch

from ssl_ser.encoders.architecture import Architecture
from ssl_ser.encoders.fast import attention_kernels, flash
from ssl_ser.encoders.fast.flash import FlashLayout, disagreement
from ssl_ser.encoders.layouts import GatedBias, PlainLayout
from ssl_ser.encoders.scratch import random_encoder

CPU = torch.device("cpu")


def matches_the_plain_form():
    for gated in (False, True):
        assert disagreement(CPU, torch.float32, 2, 16, gated, (64, 1, 65, 130, 7)) < 1e-5
    assert 1e-5 < disagreement(CPU, torch.float16, 1, 64, True) < 2e-3


def drops_the_same_cells_in_every_kernel():
    """With the identity for values, the output shows each weight, and so which were dropped."""
    lengths, share = [64, 64], 0.25
    layout, random = FlashLayout(lengths, CPU), torch.Generator().manual_seed(0)
    qkv, gate, table = (torch.randn(shape, generator=random) for shape in ((128, 3, 2, 64), (128, 2), (2, 127)))

    def attend(qkv, seed=0):
        torch.manual_seed(seed)
        return layout.attend(qkv, GatedBias(gate, table), share)

    showing = qkv.clone()
    showing[:, 2] = torch.eye(64).repeat(2, 1)[:, None]
    kept = attend(showing) > 0  # [query, head, key]
    others = (attend(showing, 1) > 0, kept.roll(1, 0), kept.roll(1, 1), kept.roll(1, 2), kept.roll(64, 0))
    assert abs(kept.float().mean() - (1 - share)) < 0.015
    assert all(abs((kept & other).float().mean() - (1 - share) ** 2) < 0.02 for other in others)

    inputs = [own.requires_grad_() for own in (qkv, gate, table)]
    q, k, v = qkv.view(2, 64, 3, 2, 64).unbind(2)
    places = torch.arange(64)
    bias = gate.view(2, 64, 2, 1) * table[:, places - places[:, None] + 63].transpose(0, 1)
    weights = (torch.einsum("cihs,cjhs->cihj", q, k) / 8 + bias).softmax(3) * kept.view(2, 64, 2, 64) / (1 - share)
    outputs = attend(qkv), torch.einsum("cihj,cjhs->cihs", weights, v).flatten(0, 1)
    direction = torch.randn(128, 2, 64, generator=random)
    found, expected = ((y, *torch.autograd.grad(y, inputs, direction)) for y in outputs)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def serves_a_whole_encoder():
    shape = Architecture(
        "wavlm", 32, 2, 2, 64, conv_dim=(16,) * 7, num_conv_pos_embedding_groups=2, attention_dropout=0
    )
    encoder, x, lengths = random_encoder(shape), torch.randn(80, 32), [70, 10]
    encoder.tune(2)
    weights, direction = [own for own in encoder.parameters() if own.requires_grad], torch.randn(80, 32)
    outputs = (encoder.run_states(x, own, range(3))[-1] for own in (FlashLayout(lengths, CPU), PlainLayout(lengths)))
    found, expected = ((y, *torch.autograd.grad(y, weights, direction)) for y in outputs)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def compiles_for_gpus():
    """To machine code, for an A100 or a consumer card without the bias, and for an H100 with everything."""
    import triton
    from triton.backends.compiler import GPUTarget

    types = dict.fromkeys(("qkv", "out", "d_out", "d_qkv"), "*bf16") | {
        "tiles": "*i32",
        "seed": "*i64",
        "longest": "i32",
    }
    for capability, gated, dropout in ((80, False, 0.0), (90, True, 0.1)):
        for kernel in (attention_kernels.forward, attention_kernels.backward_queries, attention_kernels.backward_keys):
            constants = {"HEADS": 12, "SIZE": 64, "BLOCK": flash.BLOCK, "GATED": gated, "DROPOUT": dropout}
            absent = () if gated else ("gate", "table", "d_gate", "d_table", "seed")
            constants |= {name: None for name in absent if name in kernel.arg_names}
            signature = {
                name: "constexpr" if name in constants else types.get(name, "*fp32") for name in kernel.arg_names
            }
            aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] == "*"}
            source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
            built = triton.compile(source, GPUTarget("cuda", capability, 32), flash.LAUNCH)
            assert built.asm["cubin"] and built.metadata.shared < 99 * 1024  # the least that such cards have


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
