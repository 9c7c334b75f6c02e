import numpy as np
import pytest
from sklearn import metrics as reference

from ssl_ser.evaluation import metrics
from ssl_ser.evaluation.scores import Scored, emotion_scores
from ssl_ser.models.prediction import Prediction
from tests.tiny import clip


def scores(references, guesses, speakers=None):
    even = dict.fromkeys("012", 1 / 3)
    triples = zip(references, guesses, speakers or "p" * len(references), strict=True)
    return emotion_scores(
        [Scored(clip("x", who, truth), Prediction(guess, even)) for truth, guess, who in triples], "012"
    )


def test_a_class_without_references_is_listed_not_averaged():
    found = scores("0011", "0211")
    assert (found["uar"], found["absent_classes"], found["count"]) == (0.75, ["2"], 4)


@pytest.mark.parametrize("seed", range(5))
def test_against_scikit_learn(seed):
    references, guesses, speakers = (
        np.random.default_rng(seed).choice(list("012"), (3, 60), p=[0.6, 0.25, 0.15]).tolist()
    )
    found = scores(references, guesses, speakers)
    assert found["uar"] == pytest.approx(reference.balanced_accuracy_score(references, guesses))
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(references, guesses))
    assert found["macro_f1"] == pytest.approx(reference.f1_score(references, guesses, average="macro"))
    assert found["confusion"] == reference.confusion_matrix(references, guesses).tolist()


def test_ccc_on_paper():
    assert metrics.ccc([1, 2, 3], [2, 3, 4]) == pytest.approx(4 / 7)
    assert metrics.ccc([1, 2, 3], [3, 2, 1]) == pytest.approx(-1)


def test_the_interval_counts_speakers_not_clips():
    # 50 speakers always right and 50 always wrong: 0.5 +- 1.96 * 0.05, however many clips each has.
    confusions = np.array([[[500, 0], [0, 500]], [[0, 500], [500, 0]]] * 50)
    assert metrics.uar_interval(confusions) == pytest.approx([0.402, 0.598], abs=0.012)


def test_one_speaker_still_has_an_interval():
    assert metrics.uar_interval(np.array([[[25, 25], [25, 25]]])) == pytest.approx([0.402, 0.598], abs=0.012)
