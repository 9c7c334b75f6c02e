import logging

import pytest

from ssl_ser.data.streams import listing, shards


@pytest.fixture
def small_windows(monkeypatch):
    """A hundred clips then go the way of a large corpus: many blocks, several windows, a share for each rank."""
    monkeypatch.setattr(shards, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(shards.Shards, "window", 12)
    monkeypatch.setattr(listing.Listing, "window", 24)


@pytest.fixture
def warnings(caplog, monkeypatch):
    """The command line stops the package's messages from propagating."""
    monkeypatch.setattr(logging.getLogger("ssl_ser"), "propagate", True)
    return caplog
