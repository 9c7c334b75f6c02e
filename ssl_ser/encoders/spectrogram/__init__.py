"""Networks that learn from spectrograms, with no pretrained transformer."""

from ssl_ser.encoders.base import Encoder

ENCODERS: tuple[type[Encoder], ...] = ()  # that a model folder may name
