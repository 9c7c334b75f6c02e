import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.errors import InputError
from tests.runs import fit_command, process
from tests.tiny import reference_encoder, save_encoder, waves

AUDIO = PackedBatch.of(waves(4000, 900))


@pytest.fixture
def copy(encoders, tmp_path):
    return shutil.copytree(encoders["wav2vec2"], tmp_path / "copy")


def output(checkpoint):
    return PretrainedEncoder(str(checkpoint)).load()(AUDIO).states[-1]


def rewrite(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "new")
    (folder / "new").replace(folder / "model.safetensors")


@pytest.mark.parametrize("names", [("weight_g", "weight_v"), [f"parametrizations.weight.original{i}" for i in (0, 1)]])
def test_both_spellings_of_weight_norm_load(encoders, copy, names):
    def respell(tensors):
        prefix = "encoder.pos_conv_embed.conv."
        old = sorted(name for name in tensors if name.startswith(prefix) and "bias" not in name)
        return {prefix + new: tensors.pop(name) for name, new in zip(old, names, strict=True)} | tensors

    rewrite(copy, respell)
    assert torch.equal(output(copy), output(encoders["wav2vec2"]))


def test_a_missing_tensor_is_named(copy):
    rewrite(
        copy, lambda tensors: {name: own for name, own in tensors.items() if "layers.1.layer_norm.bias" not in name}
    )
    with pytest.raises(InputError, match=r"lacks 1 tensors.*encoder.layers.1.layer_norm.bias"):
        output(copy)


def test_task_heads_shards_and_pickles_load(encoders, copy, tmp_path):
    base = reference_encoder()
    with_head = transformers.Wav2Vec2ForCTC(base.config)
    with_head.wav2vec2 = base
    with_head.save_pretrained(tmp_path / "sharded", max_shard_size="40KB")
    assert len(list((tmp_path / "sharded").glob("*.safetensors"))) > 1
    torch.save(with_head.state_dict(), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    for folder in (tmp_path / "sharded", copy):
        assert torch.equal(output(folder), output(encoders["wav2vec2"]))


def test_a_pickle_that_runs_code_is_refused(copy, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (copy / "model.safetensors").unlink()
    torch.save({"weight": Payload()}, copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="more than plain tensors"):
        output(copy)
    assert not (tmp_path / "ran").exists()


def test_half_precision_weights_are_upcast(copy):
    rewrite(copy, lambda tensors: {name: tensor.half() for name, tensor in tensors.items()})
    assert {own.dtype for own in PretrainedEncoder(str(copy)).load().parameters()} == {torch.float32}


@pytest.mark.parametrize("normalise", [True, False])
def test_normalising_follows_the_checkpoint(tmp_path, normalise):
    encoder = PretrainedEncoder(save_encoder(reference_encoder(layout="large"), tmp_path, normalise)).load()
    quiet, loud = (encoder(PackedBatch.of([gain * waves(4000)[0]])).states[-1] for gain in (1, 5))
    assert torch.allclose(quiet, loud, atol=1e-3) == normalise == encoder.shape.do_normalize


@pytest.mark.parametrize(
    ("change", "message"), [({"model_type": "bert"}, "'bert' model"), ({"hidden_act": "relu"}, "hidden_act=relu")]
)
def test_other_architectures_are_refused(copy, change, message):
    config = copy / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=message):
        output(copy)


class HubWithoutModels(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    do_HEAD = do_GET


def test_an_unknown_name_and_no_network_are_told_apart(source, tmp_path):
    command = fit_command("probe", "nobody/no-such-model", source, tmp_path / "run")
    with HTTPServer(("127.0.0.1", 0), HubWithoutModels) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "HF_TOKEN": ""}
        unknown = process(*command, code=2, **settings, HF_HUB_OFFLINE="0").stderr
        offline = process(*command, code=2, **settings, HF_HUB_OFFLINE="1").stderr
        hub.shutdown()
    assert "neither a folder nor a model on the Hugging Face hub" in unknown
    assert "could not be downloaded" in offline
    assert unknown.count("\n") == offline.count("\n") == 1
    assert not (tmp_path / "run").exists()
