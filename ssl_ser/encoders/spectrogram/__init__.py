"""Networks that learn from spectrograms, with no pretrained transformer."""

from ssl_ser.encoders.base import Encoder
from ssl_ser.encoders.spectrogram.attentive import AttentiveCNN, AttentiveEncoder
from ssl_ser.encoders.spectrogram.autoencoder import RecurrentAutoencoder, RecurrentEncoder
from ssl_ser.encoders.spectrogram.blstm import BLSTMEncoder, ConvolutionalBLSTM

ENCODERS: tuple[type[Encoder], ...] = (AttentiveEncoder, BLSTMEncoder, RecurrentEncoder)  # that a model folder may name

__all__ = ["ENCODERS", "AttentiveCNN", "ConvolutionalBLSTM", "RecurrentAutoencoder"]
