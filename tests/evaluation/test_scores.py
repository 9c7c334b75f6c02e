import numpy as np
import pytest
import torch
from scipy.stats import bootstrap
from sklearn import metrics as reference

from ssl_ser.evaluation.calibration import fit_temperature
from ssl_ser.evaluation.metrics import equal_error_rate
from ssl_ser.evaluation.outcome import Scored
from ssl_ser.evaluation.scores import emotion_scores, target_scores
from ssl_ser.models.prediction import Prediction
from tests.tiny import clip


def rows(references, guesses, speakers=None, confidences=None):
    columns = (references, guesses, speakers or "p" * len(guesses), confidences or [0.5] * len(guesses))
    return [
        Scored(clip(str(i), str(who), truth), Prediction(guess, dict.fromkeys("012", (1 - sure) / 2) | {guess: sure}))
        for i, (truth, guess, who, sure) in enumerate(zip(*columns, strict=True))
    ]


def scores(*columns):
    return emotion_scores(rows(*columns), "012")


def concordance(references, guesses):
    made = [
        Scored(clip(str(i), str(i % 12), targets={"v": str(truth)}), Prediction(targets={"v": float(guess)}))
        for i, (truth, guess) in enumerate(zip(references, guesses, strict=True))
    ]
    return target_scores(made)["v"]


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
    assert concordance([1, 2, 3], [2, 3, 4])["ccc"] == pytest.approx(4 / 7)
    assert concordance([1, 2, 3], [3, 2, 1])["ccc"] == pytest.approx(-1)


def test_the_interval_of_ccc_against_scipy():
    x, noise = np.random.default_rng(0).normal(size=(2, 240))
    y = x + noise + np.arange(240) % 12 / 6

    def of_speakers(chosen):
        a, b = (own.reshape(-1, 12)[:, chosen].ravel() for own in (x, y))
        return 2 * np.cov(a, b, bias=True)[0, 1] / (a.var() + b.var() + (a.mean() - b.mean()) ** 2)

    expected = bootstrap([np.arange(12)], of_speakers, vectorized=False, method="percentile", n_resamples=2000)
    assert concordance(x, y)["ccc_interval"] == pytest.approx(tuple(expected.confidence_interval), abs=0.03)


def test_calibration_error_on_paper():
    # Four clips at 0.95, of which 3 are right, and one right at 0.55: (|3 - 3.8| + |1 - 0.55|) / 5.
    assert scores("00001", "00011", None, [0.95] * 4 + [0.55])["calibration_error"] == pytest.approx(0.25)


def test_the_interval_counts_speakers_not_clips_or_seeds():
    # 50 speakers always right and 50 always wrong: 0.5 +- 1.96 * 0.05, however many clips each has.
    made = rows("01" * 1000, "01" * 500 + "10" * 500, [i // 20 for i in range(2000)])
    found = emotion_scores(made, "012")
    for name in ("uar", "accuracy", "macro_f1"):
        assert found[f"{name}_interval"] == pytest.approx([0.402, 0.598], abs=0.015)
    twice = emotion_scores(made + [row._replace(seed=1) for row in made], "012")
    assert (twice["uar_interval"], twice["count"]) == (found["uar_interval"], 2000)


def test_one_speaker_still_has_an_interval():
    assert scores("0011" * 25, "0101" * 25)["uar_interval"] == pytest.approx([0.402, 0.598], abs=0.015)


def test_a_matrix_averages_its_pairs_not_their_clips():
    small, large = rows("01", "01"), rows("01" * 9, "10" * 9)
    made = [row._replace(source=name) for name, own in (("a", small), ("b", large)) for row in own]
    assert emotion_scores(made, "012")["uar"] == 0.5


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    labels = torch.distributions.Categorical(logits=logits).sample()
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.08)


def test_equal_error_rate_against_scikit_learn():
    same = np.arange(2000) < 500
    values = (np.random.default_rng(0).normal(size=2000) + same).round(1)
    accepted, hit, _ = reference.roc_curve(same, values, drop_intermediate=False)
    assert equal_error_rate(values, same) == pytest.approx(np.interp(0, accepted + hit - 1, accepted))
