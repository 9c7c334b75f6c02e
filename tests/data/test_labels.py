"""From labels and ratings as they were written to what a run learns."""

import pytest

from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.folds import Columns
from ssl_ser.errors import InputError
from tests.files import touch, write
from tests.runs import results
from tests.tiny import PITCHES, tone_corpus, write_rows


@pytest.fixture
def corpus(tmp_path):
    def make(name, labels, speakers=4, **columns):
        rows = [
            {"path": f"{speaker}_{i}.wav", "label": label, "speaker": f"{name}{speaker}"}
            | {column: value(speaker, i) for column, value in columns.items()}
            for speaker in range(speakers)
            for i, label in enumerate(labels.split(","))
        ]
        touch(tmp_path / name, *(row["path"] for row in rows))
        return str(write_rows(tmp_path / name / f"{name}.csv", rows))

    return make


def plan(*train, scored="label", **options):
    data = EmotionData(list(train), **options)
    data.plan(Columns([scored]))
    return data.splits


@pytest.mark.parametrize(
    ("labels", "options", "classes", "unlabelled"),
    [
        ("ANG,Anger ,joy,ps,None,NA,怒", {}, "NA None angry happy surprised 怒", 0),
        ("sad,excited,happy,xxx,X,other,,-1", {}, "excited happy sad", 2),
        ("sad,exc,happy,calm", {"label_map": "Excited=joy,calm=unlabelled"}, "happy sad", 1),
        ("sad,happy,other", {"labels": "sad,other"}, "sad other", 0),
        ("angry,other", {}, "angry other", 0),
        ("-1,0,1,2", {}, "0 1 2", 1),
        ("-2,-1,0,1", {}, "-1 -2 0 1", 0),
        ("-1,0,1", {"label_map": {"-1": "negative"}}, "0 1 negative", 0),
    ],
)
def test_classes(corpus, labels, options, classes, unlabelled):
    splits = plan(corpus("a", labels), **options)
    assert splits.classes == classes.split()
    assert sum(clip.label is None for clip in splits.test) == unlabelled


@pytest.mark.parametrize(
    ("labels", "label_map", "message"),
    [
        ("-1,0,1", None, "-1 may be a class or no label"),
        ("sad,calm", "clam=neutral", "renames clam, which no corpus has"),
        ("sad,calm", "calm", "Write old=new"),
        ("sad,calm", "calm=sad,calm=neutral", "renames calm twice"),
        ("01,no", {1: "sad", False: "calm"}, "put quotes around"),
    ],
)
def test_doubtful_labels_are_named(corpus, labels, label_map, message):
    with pytest.raises(InputError, match=message):
        plan(corpus("a", labels), label_map=label_map)


def test_codes_are_decoded_for_each_corpus(corpus):
    first, second = corpus("a", "S,N"), corpus("b", "S,N")
    with pytest.raises(InputError, match="such codes differ between corpora"):
        plan(first, second)
    splits = plan(first, second, label_map="a/S=sad,b/S=surprise,N=neutral", labels="all")
    assert {(clip.corpus, clip.label) for clip in splits.seen() + splits.test} == {
        *(("a", "sad"), ("a", "neutral"), ("b", "surprised"), ("b", "neutral"))
    }


def test_a_name_need_occur_in_only_one_pair_of_a_matrix(corpus):
    data = EmotionData([corpus("a", "sad,calm"), corpus("b", "sad,C")], label_map="C=calm")
    data.plan(Columns())
    data.specs["train"].pop()
    data.plan(Columns())
    assert data.splits.classes == ["calm", "sad"]


def test_shared_classes_or_all(corpus):
    corpora = corpus("a", "sad,calm,angry"), corpus("b", "sad,calm,bored,other")
    assert plan(*corpora).classes == ["calm", "sad"]
    assert plan(*corpora, labels="all").classes == ["angry", "bored", "calm", "sad"]


def test_model_labels_are_only_trained_on(corpus):
    manifest = corpus("a", "sad,calm,sad", 6, label_source=lambda speaker, i: "model" * (speaker < 3 or i == 2))
    for seed in range(5):
        splits = plan(manifest, split_seed=seed)
        assert [clip.model_labelled for clip in splits.validation + splits.test] == [False] * 4
        assert sum(clip.model_labelled for clip in splits.train) == 10


def test_derived_copies_stay_together(corpus):
    manifest = corpus("a", "sad,calm,sad,calm", source_id=lambda speaker, i: f"{speaker}-{i % 2}")
    for seed in range(5):
        splits = plan(manifest, split_seed=seed, allow_speaker_overlap=True)
        assert not {c.targets["source_id"] for c in splits.seen()} & {c.targets["source_id"] for c in splits.test}
    given = corpus("b", "sad,calm", source_id=lambda _, i: i, split=lambda speaker, _: "train" if speaker else "test")
    with pytest.raises(InputError, match="a copy made from it"):
        plan(given, allow_speaker_overlap=True)


def test_ratings_meet_on_the_first_declared_scale(corpus, tmp_path):
    def described(name, top):
        manifest = corpus(name, "sad,calm", arousal=lambda _, i: (1, top)[i])
        return str(write(tmp_path / f"{name}.yaml", f"manifest: {manifest}\nscales: {{arousal: [1, {top}]}}"))

    five, seven = described("five", 5), described("seven", 7)
    assert {clip.number("arousal") for clip in plan(five, test=seven, scored="arousal").test} == {1, 5}
    with pytest.raises(InputError, match="is 7, outside the scale of 1 to 5"):
        plan(five, test=str(tmp_path / "seven/seven.csv"), scored="arousal")


def test_a_runs_label_map_is_recorded_and_holds_in_its_tests(fit, cli, tmp_path):
    pitches = {"01": PITCHES["angry"], "no": PITCHES["happy"], "sad": PITCHES["sad"]}
    train, test = (tone_corpus(tmp_path / name, 3, seed=seed, pitches=pitches) for seed, name in enumerate("ab"))
    write(tmp_path / "bare.yaml", "data:\n  label_map: {01: angry, no: sad}")
    assert "put quotes around" in fit("probe", "--data.train", train, "--config", "bare.yaml", code=2)
    write(tmp_path / "map.yaml", "data:\n  label_map: {'01': angry, 'no': sad}")
    run = fit("probe", "--data.train", train, "--config", "map.yaml")
    cli("test", run, "--data.test", test, "--output_dir", "out")
    for found in (results(run), results(tmp_path / "out")):
        assert found["protocol"]["label_map"] == {"01": "angry", "no": "sad"}
    cli("test", run, "--data.test", test, "--data.label_map", "no=excluded", "--output_dir", "fewer")
    assert (results(tmp_path / "out")["count"], results(tmp_path / "fewer")["count"]) == (18, 12)
