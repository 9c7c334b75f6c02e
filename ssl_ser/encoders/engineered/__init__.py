"""Features that are designed, or fitted without labels, and then stay fixed."""

from ssl_ser.encoders.base import Encoder
from ssl_ser.encoders.engineered.egemaps import Egemaps, EgemapsEncoder
from ssl_ser.encoders.engineered.learners import KMeans, SparseAutoencoder, SparseRbm
from ssl_ser.encoders.engineered.patch_fitting import Patches
from ssl_ser.encoders.engineered.patches import PatchEncoder
from ssl_ser.encoders.engineered.prosody import Prosody, ProsodyEncoder
from ssl_ser.encoders.engineered.raw import RawEncoder, RawSpectrogram

__all__ = ["Egemaps", "KMeans", "Patches", "Prosody", "RawSpectrogram", "SparseAutoencoder", "SparseRbm"]

# Those that a model folder may name.
ENCODERS: tuple[type[Encoder], ...] = (RawEncoder, PatchEncoder, ProsodyEncoder, EgemapsEncoder)
