"""Features that are designed, or fitted without labels, and then stay fixed."""

from ssl_ser.encoders.base import Encoder

ENCODERS: tuple[type[Encoder], ...] = ()  # that a model folder may name
