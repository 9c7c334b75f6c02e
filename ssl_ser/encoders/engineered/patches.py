"""Square spectrogram patches -> whitening -> a dictionary's activations -> their mean in each band of frequencies."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.encoders.engineered.raw import RawEncoder

_DAMPING = 0.1  # of the mean variance, added to each component's, so that whitening does not blow up the noise


class Dictionary(nn.Module):
    """One layer. With `centroids`, a unit answers by how much nearer it is than the average one (Coates et al., 2011);
    otherwise it is a logistic unit."""

    centre: Tensor
    whitening: Tensor  # [inputs, components]
    bases: Tensor  # [units, components]
    bias: Tensor

    def __init__(self, inputs: int, components: int, units: int, centroids: bool) -> None:
        super().__init__()
        components, self.centroids = min(components, inputs), centroids
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("whitening", torch.zeros(inputs, components))
        self.register_buffer("bases", torch.zeros(units, components))
        self.register_buffer("bias", torch.zeros(units))

    def fit_whitening(self, x: Tensor) -> None:
        from sklearn.decomposition import PCA

        found = PCA(self.whitening.shape[1], svd_solver="covariance_eigh").fit((x - x.mean(0)).numpy())
        variances = found.explained_variance_ + _DAMPING * found.explained_variance_.mean() + 1e-8
        self.centre.copy_(x.mean(0))
        self.whitening.copy_(torch.from_numpy(found.components_.T / variances**0.5))

    def whiten(self, x: Tensor) -> Tensor:
        return (x - self.centre) @ self.whitening

    def forward(self, x: Tensor) -> Tensor:
        if not self.centroids:
            return F.linear(self.whiten(x), self.bases, self.bias).sigmoid_()
        distances = torch.cdist(self.whiten(x), self.bases)
        return (distances.mean(1, keepdim=True) - distances).relu_()


class PatchEncoder(RawEncoder):
    """Each layer is a state, and the second reads the first one's activations for the same patch."""

    def __init__(
        self, size: int, units: int, layers: int, components: int, stride: int, bands: int, centroids: bool
    ) -> None:
        super().__init__()
        self.size, self.units, self.components, self.stride, self.bands = size, units, components, stride, bands
        self.width, self.state_count, self.frozen_states, self.centroids = bands * units, layers, layers, centroids
        inputs = [size * size] + [units] * (layers - 1)
        self.dictionaries = [Dictionary(own, components, units, centroids) for own in inputs]
        self.layers = nn.ModuleList(self.dictionaries)

    def settings(self) -> dict[str, Any]:
        names = ("size", "units", "components", "stride", "bands", "centroids")
        return {name: getattr(self, name) for name in names} | {"layers": self.state_count}

    def patches(self, frames: Tensor) -> Tensor:
        """[times, frequencies, size in time, size in frequency]. A clip that is too short repeats its last frame."""
        frames = torch.cat([frames, frames[-1:].expand(max(0, self.size - len(frames)), -1)])
        return frames.unfold(0, self.size, self.stride).unfold(1, self.size, self.stride)

    def features(self, frames: Tensor) -> list[Tensor]:
        patches, states = self.patches(frames), []
        x = patches.reshape(-1, self.size**2)
        for dictionary in self.dictionaries:
            x = dictionary(x)
            bands = x.unflatten(0, patches.shape[:2]).tensor_split(self.bands, 1)
            states.append(torch.cat([band.mean(1) for band in bands], 1))
        return states

    def spectrogram_bases(self) -> Tensor:
        """[units, size in time, size in frequency]: the first layer's bases, with the whitening undone."""
        first = self.dictionaries[0]
        return (first.bases.cpu() @ torch.linalg.pinv(first.whitening.cpu())).unflatten(1, (self.size, self.size))
