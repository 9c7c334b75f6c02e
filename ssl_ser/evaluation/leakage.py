"""What embeddings give away about their speakers. The speakers must be ones that the model was not trained on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from ssl_ser.data.clips import Clip
from ssl_ser.evaluation.metrics import equal_error_rate

_FOLDS = 5
_PENALTY = 0.1  # times the number of features


def leakage(clips: Sequence[Clip], embeddings: np.ndarray) -> dict[str, dict[str, Any]]:
    """Each finding that the clips allow, with its value at chance."""
    sizes = Counter(clip.person for clip in clips)
    known = np.array([bool(clip.person) and sizes[clip.person] >= _FOLDS for clip in clips])
    people = np.array([str(clip.person) for clip in clips])[known]
    sexes, embeddings = np.array([clip.targets.get("sex", "") for clip in clips])[known], embeddings[known]
    if len(set(people)) < 2:
        return {}
    unit, pairs = normalize(embeddings - embeddings.mean(0)), np.triu_indices(len(people), 1)
    eer = equal_error_rate((unit @ unit.T)[pairs], (people[:, None] == people)[pairs])
    findings = {
        "speaker_probe": _probe(embeddings, people, StratifiedKFold(_FOLDS, shuffle=True, random_state=0)),
        "speaker_verification": {"eer": eer, "chance": 0.5, "count": len(people)},
    }
    # The probe is tested on other speakers than it learns from, or it could just recognise them.
    speakers_of = {sex: len(set(people[sexes == sex])) for sex in set(sexes) - {""}}
    if len(usable := [sex for sex, count in speakers_of.items() if count > 1]) > 1:
        rows = np.isin(sexes, usable)
        folds = StratifiedGroupKFold(min(_FOLDS, *(speakers_of[sex] for sex in usable)))
        findings["sex_probe"] = _probe(
            embeddings[rows], sexes[rows], folds.split(sexes[rows], sexes[rows], people[rows])
        )
    return findings


def _probe(embeddings: np.ndarray, values: np.ndarray, folds: Any) -> dict[str, Any]:
    probe = make_pipeline(StandardScaler(), RidgeClassifier(_PENALTY * embeddings.shape[1], class_weight="balanced"))
    guesses = cross_val_predict(probe, embeddings, values, cv=folds)
    return {"uar": balanced_accuracy_score(values, guesses), "chance": 1 / len(set(values)), "count": len(values)}
