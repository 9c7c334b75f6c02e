import numpy as np
import soundfile
import torch

from ssl_ser import Recognizer
from tests.tiny import reference_encoder, save_encoder


def test_one_pass_gives_embeddings_and_scores(cli, trained, target, tmp_path):
    (tmp_path / "broken.wav").write_text("no")
    file = target.parent / "0_0_0.wav"
    cli("embed", trained, "broken.wav", file, "--output", "out.npz", "--precision", 32, code=1)
    found, recognizer = np.load(tmp_path / "out.npz"), Recognizer.load(trained, precision="32")
    expected = recognizer.predict(file, embed=True)
    assert (found["status"].tolist(), found["labels"].tolist()) == (["error", "ok"], recognizer.labels)
    assert np.isnan(found["embedding"][0]).all() and recognizer.predict(file).embedding is None
    np.testing.assert_allclose(found["embedding"][1], expected.embedding, atol=1e-5)
    again = recognizer.model.predict(torch.from_numpy(found["embedding"][1:]))[0]
    np.testing.assert_allclose(found["probabilities"][1], list(again.probabilities.values()), atol=1e-6)


def test_a_bare_encoder_against_transformers(cli, target, tmp_path):
    model, files = reference_encoder("wavlm"), sorted(target.parent.glob("*.wav"))[:3]
    encoder = save_encoder(model, tmp_path / "encoder", normalise=False)
    for _ in range(2):
        cli("embed", encoder, *files, "--output", "out.npz", "--frames", 2, "--precision", 32)
    found = np.load(tmp_path / "out.npz")
    for row, file in enumerate(files):
        wave = torch.from_numpy(soundfile.read(file, dtype="float32")[0])
        states = torch.cat(model(wave[None], output_hidden_states=True).hidden_states).detach()
        np.testing.assert_allclose(found["embedding"][row], states.mean(1).flatten(), atol=1e-4)
        np.testing.assert_allclose(found[f"frames_{row}"], states[2], atol=1e-4)
    assert "Choose 0 to 3" in cli("embed", encoder, *files, "--output", "out.npz", "--frames", 4, code=2).err
    np.savez(tmp_path / "mine.npz", x=1)
    assert "not an earlier output" in cli("embed", encoder, *files, "--output", "mine.npz", code=2).err
