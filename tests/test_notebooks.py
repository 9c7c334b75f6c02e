"""Each notebook, top to bottom on the demo, with a tiny encoder."""

import json

import matplotlib.pyplot as plt
import pytest

from tests.runs import ROOT


@pytest.fixture
def notebook(encoders, tmp_path, monkeypatch):
    def run(name):
        (tmp_path / "notebooks").mkdir()
        monkeypatch.chdir(tmp_path / "notebooks")
        monkeypatch.setattr(plt, "show", lambda: plt.gcf().savefig(tmp_path / "figure.png"))
        plt.switch_backend("agg")
        names = {}
        for cell in json.loads((ROOT / f"notebooks/{name}.ipynb").read_text())["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
                names.update(encoder=encoders["wav2vec2"], epochs=1, steps=2)
        return names

    yield run
    plt.close("all")


def test_finetune(notebook):
    names = notebook("finetune")
    assert names["prediction"].label == names["row"]["prediction"]


def test_adapt(notebook, tmp_path):
    results = notebook("adapt")["results"]
    assert [list(own["corpora"]) for own in results.values()] == [["synthetic-target"]] * 4
    assert (tmp_path / "figure.png").exists()


def test_pretrain(notebook, tmp_path):
    names = notebook("pretrain")
    assert names["points"].shape == (160, 2) and (tmp_path / "figure.png").exists()
    assert names["probes"]["after"]["protocol"]["pretrained_encoder"].endswith("pretrained")
