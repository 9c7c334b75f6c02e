import pytest
from sklearn.metrics import balanced_accuracy_score

from tests.runs import Trace, fit_command, probabilities, process, read_trace, results, with_callback
from tests.tiny import read_rows, tone_corpus, write_rows


@pytest.fixture
def crossval(cli, encoders, source, tmp_path):
    def run(recipe, *options, name="cv", code=0):
        output = cli("crossval", *fit_command(recipe, encoders["wav2vec2"], source, name)[1:], *options, code=code)
        return output.err if code else tmp_path / name

    return run


def with_columns(manifest, folder, **columns):
    rows = [
        row | {"path": manifest.parent / row["path"]} | {name: value(row) for name, value in columns.items()}
        for row in read_rows(manifest)
    ]
    return write_rows(folder / "own.csv", rows)


def held_out(folder):
    return [[name.split("/")[1] for name in own["speakers"]["test"]] for own in results(folder)["protocol"]["folds"]]


def test_every_clip_is_tested_once_by_a_model_that_never_heard_its_speaker(crossval, fit, tmp_path):
    noisy = tone_corpus(tmp_path / "noisy", noise=0.4)
    folder = crossval("probe", "--data.train", noisy)
    found, rows = results(folder), read_rows(folder / "predictions.csv")
    assert len({row["file"] for row in rows}) == len(rows) == found["count"] == 36
    assert found["uar"] == pytest.approx(
        balanced_accuracy_score(*zip(*((r["label"], r["prediction"]) for r in rows), strict=True))
    )
    assert len(found["protocol"]["folds"]) == 5 and found["validation"]["uar"] > 0
    for own in found["protocol"]["folds"]:
        train, validation, test = (set(own["speakers"][name]) for name in ("train", "validation", "test"))
        assert validation and len(train | validation | test) == len(train) + len(validation) + len(test) == 6
    alone = probabilities(fit("probe", "--data.train", noisy, "--data.fold", 2) / "predictions.csv")
    assert alone == probabilities([row for row in rows if row["fold"] == "2"])
    assert (folder / "report.html").exists() and not list(folder.rglob("*.ckpt"))


def test_given_session_and_standard_folds(crossval, source, tmp_path):
    manifest = with_columns(
        source,
        tmp_path,
        speaker=lambda row: f"0{row['speaker'][-1]}",
        session=lambda row: int(row["speaker"][-1]) // 3,
        fold=lambda row: int(row["speaker"][-1]) % 3,
    )
    for name, folds, expected in [
        ("given", ["--data.folds", "[[01, 04], [03]]"], [["01", "04"], ["03"]]),
        ("session", ["--data.folds", "Session"], [["00", "01", "02"], ["03", "04", "05"]]),
        ("standard", [], [["00", "03"], ["01", "04"], ["02", "05"]]),
    ]:
        assert held_out(crossval("probe", "--data.train", manifest, *folds, name=name)) == expected
    assert len(held_out(crossval("probe", "--data.train", manifest, "--data.folds", 2))) == 2


def test_bad_folds_are_refused_before_any_training(crossval, source, target, tmp_path):
    manifest = with_columns(source, tmp_path, take=lambda row: row["path"][-5])
    assert "are in both" in crossval("probe", "--data.train", manifest, "--data.folds", "take", code=2)
    assert "names nobody" in crossval("probe", "--data.folds", "[[source0],[nobody]]", code=2)
    assert "a column such as session" in crossval("probe", "--data.folds", "session", code=2)
    assert "takes no --data.test" in crossval("probe", "--data.test", target, code=2)
    assert "two or more corpora" in crossval("probe", "--matrix", code=2)
    assert not (tmp_path / "cv").exists()


def test_a_given_test_split_stays_untouched(crossval, source, tmp_path):
    manifest = with_columns(source, tmp_path, split=lambda row: "test" if row["speaker"] == "source0" else "train")
    assert "source0" not in (crossval("probe", "--data.train", manifest) / "results.json").read_text()


def test_seeds_and_kept_models(crossval, cli):
    folder = crossval("wav2vec_multitask", "--data.folds", 2, "--seeds", "3,4", "--keep_models")
    found, rows = results(folder), read_rows(folder / "predictions.csv")
    assert (found["count"], len(rows), {row["seed"] for row in rows}) == (36, 72, {"3", "4"})
    assert found["uar"] == pytest.approx(sum(found["uar_by_seed"].values()) / 2)
    low, high = found["targets"]["arousal"]["ccc_interval"]
    assert low < found["targets"]["arousal"]["ccc"] < high
    first, second = (probabilities([row for row in rows if row["seed"] == seed]) for seed in "34")
    assert first.keys() == second.keys() and first != second
    assert f"{results(folder / 'folds/fold1-seed4')['uar']:.3f}" in cli("test", folder / "folds/fold1-seed4").out


def test_the_matrix_adapts_each_corpus_to_each_other(crossval, source, target):
    found = results(crossval("wav2vec_dann", "--data.train", f"{source},{target}", "--matrix"))
    cells = {(first, second): own for first, row in found["matrix"].items() for second, own in row.items()}
    assert {pair: own["count"] for pair, own in cells.items()} == {("source", "target"): 24, ("target", "source"): 36}
    assert found["uar"] == pytest.approx(sum(own["uar"] for own in cells.values()) / 2)


def test_it_resumes_inside_the_unfinished_fold(crossval, tmp_path):
    options = ("--data.folds", "[[source0,source1,source2],[source3]]", "--data.batch_seconds", 2)
    unbroken = crossval("wav2vec_finetune", *options, *with_callback(Trace, path="all"), name="unbroken")
    positions = [step[0] for step in read_trace(tmp_path / "all")]
    last = positions[-1]  # the second fold has more batches, so only it gets this far
    crossval("wav2vec_finetune", *options, *with_callback(Trace, path="first", stop_at=last), code=2)
    resumed = crossval("wav2vec_finetune", *options, *with_callback(Trace, path="second"))
    assert [step[0] for step in read_trace(tmp_path / "second")] == list(range((last + 1) // 2, last + 1))
    assert results(resumed) == results(unbroken)
    assert "finished run" in crossval("wav2vec_finetune", *options, code=2)


def test_on_two_processes(crossval, encoders, source, tmp_path):
    options = fit_command("probe", encoders["wav2vec2"], source, "null")[1:]
    process("crossval", *options, "--data.folds", 2, "--trainer.devices", 2, cwd=tmp_path)
    (folder,) = (tmp_path / "checkpoints/probe").iterdir()
    found, expected = (probabilities(own / "predictions.csv") for own in (folder, crossval("probe", "--data.folds", 2)))
    assert found == {file: pytest.approx(row, abs=1e-4) for file, row in expected.items()}
