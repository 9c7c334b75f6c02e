"""A class-balanced ridge classifier."""

import torch.nn.functional as F
from torch import Tensor

from ssl_ser.objectives.closed_form import ClosedForm, Linear, solve_penalised


class RidgeProbe(ClosedForm):
    """Regress on targets of -1 and 1, in closed form.

    Args:
        penalty: The ridge penalty, as a multiple of the number of features.
        optional: Leave it out, rather than stop, when a pretraining run has no labels.
    """

    def __init__(self, penalty: float = 0.3, optional: bool = False) -> None:
        super().__init__(penalty, optional)

    def solve(self, features: Tensor, labels: Tensor, weights: Tensor) -> Linear:
        targets, penalty = 2 * F.one_hot(labels, len(self.classes)).float() - 1, self.penalty * features.shape[1]
        centre, offset = weights @ features / weights.sum(), weights @ targets / weights.sum()
        x, y = (features - centre).mul_(weights.sqrt()[:, None]), (targets - offset) * weights.sqrt()[:, None]
        if len(x) < x.shape[1]:  # through the smaller of the two Gram matrices
            solution = x.T @ solve_penalised(x @ x.T, penalty, y)
        else:
            solution = solve_penalised(x.T @ x, penalty, x.T @ y)
        return solution.T, offset - centre @ solution
