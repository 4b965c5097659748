"""SGD and Muon. The learning rate follows `done`, the fraction of the schedule."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_MOMENTUM, _BETA2, _EPSILON = 0.9, 0.99, 1e-8
_SGD_DECAY, _MUON_DECAY = 5e-4, 0.05  # Of the weights.
_WARM_UP, _DECAY_FROM = 0.03, 0.3  # Fractions of the schedule.
_FIRST_FACTOR, _LAST_FACTOR, _BACKBONE_FACTOR = 0.1, 0.03, 0.1  # Of the learning rate.
_MIN_MATRIX_SIDE, _MAX_MATRIX_ENTRIES = 24, 100_000
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5
_ADAM_RMS = 0.2  # Muon's updates are scaled to match Adam's (Liu et al., 2025).


class StepSchedule(NamedTuple):
    """A paper's piecewise constant learning rate. Its times are fractions of the schedule."""

    milestones: Sequence[tuple[float, float]]  # Each start, with its factor of the rate.
    burn_in: float = 0.0  # Until then, the rate rises as a fourth power, as in Darknet.

    def factor(self, done: float) -> float:
        factor = [factor for start, factor in self.milestones if start <= done][-1]
        return factor * (done / self.burn_in) ** 4 if done < self.burn_in else factor


class Optimiser:
    """Updates named weights in place. `state` is all that a checkpoint must keep."""

    def __init__(self, weights: Mapping[str, Tensor], rate: float) -> None:
        self.weights, self.rate = dict(weights), rate
        self.state = {f"momentum.{name}": torch.zeros_like(w) for name, w in weights.items()}

    def step(self, gradients: Sequence[Tensor], number: int, done: float) -> None:
        raise NotImplementedError


class SGD(Optimiser):
    """Stochastic gradient descent with momentum and weight decay, as in the papers."""

    def __init__(self, weights: Mapping[str, Tensor], rate: float, schedule: StepSchedule) -> None:
        super().__init__(weights, rate)
        self._schedule = schedule

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], number: int, done: float) -> None:
        for (name, weight), gradient in zip(self.weights.items(), gradients, strict=True):
            velocity = self.state[f"momentum.{name}"].mul_(_MOMENTUM).add_(gradient)
            velocity.add_(weight, alpha=_SGD_DECAY * (weight.ndim > 1))
            weight.sub_(velocity, alpha=self.rate * self._schedule.factor(done))


class Muon(Optimiser):
    """Muon (Jordan et al., 2024) for hidden matrices, and Adam for the other weights.

    PyTorch's own works in bfloat16, which most processors only emulate, and its optimisers take
    seconds to import.
    """

    def __init__(
        self, weights: Mapping[str, Tensor], rate: float, pretrained: tuple[str, ...]
    ) -> None:
        """Weights whose names start with one of `pretrained` use Adam, at a lower rate."""
        super().__init__(weights, rate)
        self._pretrained = pretrained
        self._by_muon: dict[torch.Size, list[str]] = defaultdict(list)
        self._by_adam = []
        for name, weight in weights.items():
            if _is_hidden_matrix(name, weight) and not name.startswith(pretrained):
                self._by_muon[weight.shape].append(name)
            else:
                self._by_adam.append(name)
                self.state[f"squares.{name}"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], number: int, done: float) -> None:
        warm_up = max(done / _WARM_UP, _FIRST_FACTOR)
        rate = self.rate * min(warm_up, 1, _LAST_FACTOR + (1 - done) / (1 - _DECAY_FROM))
        named = dict(zip(self.weights, gradients, strict=True))
        momenta = {name: self.state[f"momentum.{name}"] for name in named}
        torch._foreach_lerp_(list(momenta.values()), list(gradients), 1 - _MOMENTUM)
        for shape, names in self._by_muon.items():
            nesterov = torch.stack([named[n].lerp(momenta[n], _MOMENTUM).flatten(1) for n in names])
            updates = _orthogonalised(nesterov) * (_ADAM_RMS * math.sqrt(max(nesterov.shape[1:])))
            for name, update in zip(names, updates, strict=True):
                self.weights[name].mul_(1 - rate * _MUON_DECAY).sub_(
                    update.reshape(shape), alpha=rate
                )
        squares = [self.state[f"squares.{name}"] for name in self._by_adam]
        adam_gradients = [named[name] for name in self._by_adam]
        torch._foreach_mul_(squares, _BETA2)
        torch._foreach_addcmul_(squares, adam_gradients, adam_gradients, 1 - _BETA2)
        roots = torch._foreach_sqrt(squares)
        torch._foreach_add_(roots, _EPSILON)
        rate *= math.sqrt(1 - _BETA2 ** (number + 1)) / (1 - _MOMENTUM ** (number + 1))
        factors = [_BACKBONE_FACTOR if n.startswith(self._pretrained) else 1 for n in self._by_adam]
        weights, means = ([each[n] for n in self._by_adam] for each in (self.weights, momenta))
        torch._foreach_addcdiv_(weights, means, roots, [-rate * factor for factor in factors])


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    """Whether Muon suits it: not depthwise, not named `predict*`, and quick to orthogonalise."""
    return (
        weight.ndim > 1
        and weight.shape[1] > 1
        and min(len(weight), weight[0].numel()) >= _MIN_MATRIX_SIDE
        and weight.numel() <= _MAX_MATRIX_ENTRIES
        and ".predict" not in name
    )


def _orthogonalised(matrices: Tensor) -> Tensor:
    """The nearest matrices with singular values of about 1, by the Newton-Schulz iteration.

    Each step multiplies by a polynomial of the Gram matrix. The iteration therefore runs on that
    small square matrix, and the product of its factors is applied once.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    gram, identity = matrices @ matrices.mT, torch.eye(matrices.shape[1], device=matrices.device)
    squared_norms = gram.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-24
    gram, product = gram / squared_norms, identity * squared_norms.rsqrt()
    for _ in range(_NEWTON_SCHULZ_STEPS):
        factor = gram.baddbmm(gram, gram, beta=b, alpha=c) + a * identity
        gram, product = factor @ gram @ factor, factor @ product
    return product @ matrices
