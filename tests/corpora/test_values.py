import pytest

from ssl_ser.corpora.labels import label_spellings
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import InputError


def rating(text):
    return Utterance(path="a.wav", corpus="c", targets={"arousal": text}).number("arousal")


@pytest.mark.parametrize("text", ["-1.5", "-1,5", "\N{MINUS SIGN}1.50", "-15e-1", "-\uff11.\uff15"])
def test_numbers_as_people_type_them(text):
    assert rating(text) == -1.5


@pytest.mark.parametrize("text", ["(1.5)", "1.5-", "1,200.5", "inf", "1e999", "about 2", "#DIV/0!"])
def test_anything_else_is_named(text):
    with pytest.raises(InputError, match=r"'arousal' of a\.wav is"):
        rating(text)


def test_known_emotions_get_one_name_and_others_their_commonest_spelling():
    names = label_spellings(["ANG", "Anger.", "joy", "Smug", "smug", "Smug", "S"])
    assert names == {"ANG": "angry", "Anger.": "angry", "joy": "happy", "Smug": "Smug", "smug": "Smug", "S": "S"}
