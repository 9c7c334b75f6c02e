"""Endless, resumable batches of unlabelled speech, from sources of any size."""

from ssl_ser.data.streams.sources import always_streamed
from ssl_ser.data.streams.stream import SpeechStream

__all__ = ["SpeechStream", "always_streamed"]
