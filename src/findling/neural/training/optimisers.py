"""Optimisers. Each follows its own curve of the rate, by the share of the schedule done."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from findling.neural.training.recipe import Published

_WARM_UP, _DECAY_FROM, _LAST_SHARE = 0.03, 0.3, 0.03
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99
_DECAY = 0.05
_PUBLISHED_DECAY = 5e-4
_BACKBONE_SHARE = 0.1
_MIN_MATRIX, _MAX_ENTRIES = 24, 100_000
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Takes singular values towards 1 (Jordan et al., 2024).


class Descent:
    """`state` is all that a checkpoint must keep."""

    def __init__(self, weights: Mapping[str, Tensor], rate: float) -> None:
        self.weights, self.rate = dict(weights), rate
        self.state = {f"momentum.{name}": torch.zeros_like(w) for name, w in weights.items()}

    def step(self, gradients: Sequence[Tensor], number: int, done: float) -> None:
        raise NotImplementedError


class Momentum(Descent):
    """Stochastic gradient descent, as in the papers."""

    def __init__(self, weights: Mapping[str, Tensor], rate: float, schedule: Published) -> None:
        super().__init__(weights, rate)
        self._schedule = schedule

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], number: int, done: float) -> None:
        for (name, weight), gradient in zip(self.weights.items(), gradients, strict=True):
            velocity = self.state[f"momentum.{name}"].mul_(_MOMENTUM).add_(gradient)
            velocity.add_(weight, alpha=_PUBLISHED_DECAY * (weight.ndim > 1))
            weight.sub_(velocity, alpha=self.rate * self._schedule.multiple(done))


class Muon(Descent):
    """Orthogonalised momentum for hidden matrices, and Adam for the rest.

    PyTorch's own works in bfloat16, which most processors only emulate, and its optimisers take
    seconds to import.
    """

    def __init__(
        self, weights: Mapping[str, Tensor], rate: float, pretrained: tuple[str, ...]
    ) -> None:
        """Weights whose names start with one of `pretrained` move more slowly."""
        super().__init__(weights, rate)
        self._pretrained = pretrained
        self._by_shape: dict[torch.Size, list[str]] = defaultdict(list)
        self._others = []
        for name, weight in weights.items():
            if _is_hidden_matrix(name, weight) and not name.startswith(pretrained):
                self._by_shape[weight.shape].append(name)
            else:
                self._others.append(name)
                self.state[f"squares.{name}"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], number: int, done: float) -> None:
        rate = self.rate * min(
            max(done / _WARM_UP, 0.1), 1, _LAST_SHARE + (1 - done) / (1 - _DECAY_FROM)
        )
        slopes = dict(zip(self.weights, gradients, strict=True))
        momenta = {name: self.state[f"momentum.{name}"] for name in slopes}
        torch._foreach_lerp_(list(momenta.values()), list(gradients), 1 - _MOMENTUM)
        for shape, names in self._by_shape.items():
            ahead = torch.stack([slopes[n].lerp(momenta[n], _MOMENTUM).flatten(1) for n in names])
            moves = _orthogonalised(ahead) * (0.2 * math.sqrt(max(ahead.shape[1:])))
            for name, move in zip(names, moves, strict=True):
                self.weights[name].mul_(1 - rate * _DECAY).sub_(move.reshape(shape), alpha=rate)
        squares = [self.state[f"squares.{name}"] for name in self._others]
        others = [slopes[name] for name in self._others]
        torch._foreach_mul_(squares, _SQUARES_MOMENTUM)
        torch._foreach_addcmul_(squares, others, others, 1 - _SQUARES_MOMENTUM)
        spreads = torch._foreach_sqrt(squares)
        torch._foreach_add_(spreads, 1e-8)
        rate *= math.sqrt(1 - _SQUARES_MOMENTUM ** (number + 1)) / (1 - _MOMENTUM ** (number + 1))
        torch._foreach_addcdiv_(
            [self.weights[name] for name in self._others],
            [momenta[name] for name in self._others],
            spreads,
            [
                -rate * (_BACKBONE_SHARE if n.startswith(self._pretrained) else 1)
                for n in self._others
            ],
        )


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    """Not a filter for one channel, not a last layer, and not too slow to orthogonalise."""
    return (
        weight.ndim > 1
        and weight.shape[1] > 1
        and min(len(weight), weight[0].numel()) >= _MIN_MATRIX
        and weight.numel() <= _MAX_ENTRIES
        and ".predict" not in name
    )


def _orthogonalised(matrices: Tensor) -> Tensor:
    """The nearest matrices with singular values of about 1, by the Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    a, b, c = _QUINTIC
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
