"""Seeded changes to a batch that should leave its emotions alone. They run on the device that holds the batch."""

from ssl_ser.data.augmentation.settings import Augmentation

__all__ = ["Augmentation"]
