import random
from dataclasses import replace
from itertools import combinations

import pytest

from ssl_ser.data.folds import Columns, SplitRule
from ssl_ser.data.people import collections, identify
from ssl_ser.data.splits import split_clips
from ssl_ser.errors import InputError
from tests.tiny import clip

CLASSES = ["a", "b"]


def corpus(name, speakers, labels="abc", takes=2):
    return [
        clip(f"{name}{speaker}{label}{take}", f"{speaker:02}", label, name, targets={"sex": "fm"[speaker % 2]})
        for speaker in range(speakers)
        for label in labels
        for take in range(takes)
    ]


def split(train, target=(), test=(), unlabelled=(), **rule):
    corpora = {"train": train, "target": list(target), "test": list(test), "unlabelled": list(unlabelled)}
    return split_clips(corpora, CLASSES, SplitRule(**rule), Columns())


def speakers(clips):
    return sorted({own.speaker for own in clips})


@pytest.mark.parametrize("seed", range(40))
def test_no_person_or_recording_is_on_two_sides(seed):
    rng = random.Random(seed)
    clips = corpus("x", rng.randint(6, 30), "ab") + corpus("y", rng.randint(0, 5), "ab")
    for _ in range(3):
        i, j = rng.sample(range(len(clips)), 2)
        clips[i] = replace(clips[i], content=clips[j].content)
    splits = split(clips, split_seed=seed, fold=rng.randrange(3), validation_share=rng.random())
    parts = (splits.train, splits.validation, splits.test)
    assert sorted(own.path for part in parts for own in part) == sorted(own.path for own in clips)
    for first, second in combinations(parts, 2):
        assert first and second
        for key in ("person", "content"):
            assert not {getattr(own, key) for own in first} & {getattr(own, key) for own in second}


def test_folds_cover_each_speaker_once_and_mix_the_sexes():
    folds = [split(corpus("x", 10), fold=fold).test for fold in range(5)]
    assert sorted(name for fold in folds for name in speakers(fold)) == speakers(corpus("x", 10))
    assert all({own.targets["sex"] for own in fold} == {"f", "m"} for fold in folds)


def test_the_target_is_halved_and_its_labels_are_gone():
    halves = [split(corpus("x", 4), corpus("t", 10), fold=fold) for fold in (0, 1)]
    assert speakers(halves[0].test) == speakers(halves[1].unlabelled) and len(speakers(halves[0].test)) == 5
    assert {own.corpus for own in halves[0].train + halves[0].validation} == {"x"}
    assert len(halves[0].unlabelled) == 5 * 3 * 2  # class c stays: it takes a label to tell it
    assert not any(own.label or own.targets for own in halves[0].unlabelled)


def test_shots_reveal_adaptation_speakers_only():
    splits = split(corpus("x", 4), corpus("t", 4), target_shots=3)
    shots = [own for own in splits.train if own.corpus == "t"]
    assert sorted(own.label for own in shots) == list("aaabbb")
    assert not set(speakers(shots)) & set(speakers(splits.test))
    assert len(splits.unlabelled) == 12 - 6


def test_a_target_without_labels_adapts_whole():
    splits = split(corpus("x", 5), [clip(f"u{i}", corpus="t") for i in range(4)])
    assert (len(splits.unlabelled), {own.corpus for own in splits.test}, splits.targets) == (4, {"x"}, ["t"])


def test_named_speakers():
    splits = split(corpus("x", 5), test_speakers=["03", "x/04"], validation_speakers=["00"])
    assert [speakers(part) for part in (splits.train, splits.validation, splits.test)] == [
        ["01", "02"],
        ["00"],
        ["03", "04"],
    ]
    with pytest.raises(InputError, match="names 3, but"):
        split(corpus("x", 5), test_speakers=["3"])


def test_given_splits_that_leak_are_refused():
    clips = [replace(own, split="test" if own.speaker == "00" else "train") for own in corpus("x", 4)]
    assert speakers(split(clips).test) == ["00"]
    shared = [*clips, clip("extra", "00", "a", "x", split="train")]
    with pytest.raises(InputError, match="Speakers x/00 are in both"):
        split(shared)
    assert split(shared, allow_speaker_overlap=True).allow_speaker_overlap
    with pytest.raises(InputError, match="Identical audio"):
        split(clips, unlabelled=[clip("copy", corpus="u", content=clips[0].content)], allow_speaker_overlap=True)


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        (corpus("x", 1), "has 1 labelled speaker"),
        (corpus("x", 2), "has 2 labelled speakers"),
        ([replace(own, speaker=None, person=None) for own in corpus("x", 3)], "have no speaker"),
    ],
)
def test_too_few_speakers_need_the_override(clips, message):
    clips = [own for own in clips if own.label != "c"]
    with pytest.raises(InputError, match=f"{message}.*allow_speaker_overlap"):
        split(clips)
    assert split(clips, allow_speaker_overlap=True).test


@pytest.mark.parametrize(
    ("first", "second", "related"),
    [
        (("/d/train.csv", "/d/one"), ("/d/test.csv", "/d/two"), True),
        (("/d/Train/m.csv", "/d/Train"), ("/d/dev/m.csv", "/d/dev"), True),
        (("/d/a.csv", "/d/wav"), ("/e/b.csv", "/d/wav"), True),
        (("/d/a.csv", "/d/a"), ("/d/b.csv", "/d/b"), False),
        (("/contest/m.csv", "/contest"), ("/con/m.csv", "/con"), False),
    ],
)
def test_which_corpora_share_their_people(first, second, related):
    clips = [replace(clip("x", "01", origin=origin), path=f"{folder}/x.wav") for origin, folder in (first, second)]
    counts = [len(set(collections(clips, shared).values())) for shared in (None, True, False)]
    assert counts == [1 if related else 2, 1, 2]


def test_a_slash_in_a_speaker_id_starts_no_collection():
    clips = [clip(str(i), speaker) for i, speaker in enumerate(["one/f", "two/f", "one%2Ff"])]
    people = {own.person for own in identify(clips, collections(clips))}
    assert len(people) == 3 and {person.rpartition("/")[0] for person in people} == {"c"}


@pytest.mark.parametrize("fold", range(4))
def test_ids_that_lost_their_zero_stay_with_those_that_kept_it(fold):
    clips = corpus("c", 4)
    clips += [clip(f"retyped{own.content}", own.speaker.removeprefix("0"), own.label) for own in clips]
    sides = [{int(own.speaker) for own in part} for part in split(clips, fold=fold).parts().values()]
    assert sorted(number for side in sides for number in side) == [0, 1, 2, 3]
