"""Training methods: one file for each loss."""

from ssl_ser.objectives.adversary import Adversary
from ssl_ser.objectives.auxiliary import Auxiliary
from ssl_ser.objectives.base import Objective
from ssl_ser.objectives.centre import CentreLoss
from ssl_ser.objectives.dimension import Dimension
from ssl_ser.objectives.discrepancy import Coral, MeanDiscrepancy
from ssl_ser.objectives.discriminant import Discriminant
from ssl_ser.objectives.emotion import Emotion
from ssl_ser.objectives.entropy import TargetEntropy
from ssl_ser.objectives.generative.autoencoders import (
    AdversarialAutoencoder,
    DenoisingAutoencoder,
    VariationalAutoencoder,
)
from ssl_ser.objectives.generative.gan import ConditionalGan
from ssl_ser.objectives.generative.ladder import Ladder
from ssl_ser.objectives.pretext.contrastive import MaskedContrastive
from ssl_ser.objectives.pretext.reconstruction import Reconstruction
from ssl_ser.objectives.pretext.units import MaskedUnits
from ssl_ser.objectives.pretext.utterances import UtteranceContrastive
from ssl_ser.objectives.pseudo_labels import PseudoLabels
from ssl_ser.objectives.ridge import RidgeProbe
from ssl_ser.objectives.svm import LinearSvm

__all__ = [
    "AdversarialAutoencoder",
    "Adversary",
    "Auxiliary",
    "CentreLoss",
    "ConditionalGan",
    "Coral",
    "DenoisingAutoencoder",
    "Dimension",
    "Discriminant",
    "Emotion",
    "Ladder",
    "LinearSvm",
    "MaskedContrastive",
    "MaskedUnits",
    "MeanDiscrepancy",
    "Objective",
    "PseudoLabels",
    "Reconstruction",
    "RidgeProbe",
    "TargetEntropy",
    "UtteranceContrastive",
    "VariationalAutoencoder",
]
