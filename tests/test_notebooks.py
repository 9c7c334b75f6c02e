import json

from tests.runs import ROOT


def test_the_first_run_notebook(encoders, tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    names = {}
    for cell in json.loads((ROOT / "notebooks/first_run.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
            names["encoder"] = encoders["wav2vec2"]
    assert names["prediction"].label == names["row"]["prediction"]
