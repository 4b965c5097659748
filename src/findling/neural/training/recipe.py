"""What a method hands to the trainer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import NDArray
from torch import Tensor, nn

from findling.arrays import Doubles
from findling.data.dataset import Dataset
from findling.neural.augment.sample import Variety, View
from findling.neural.inference.preprocess import Fitting
from findling.neural.models.backbones import Backbone
from findling.neural.models.dino import Context
from findling.neural.training.input_scale import longest_sides


class Acquainted(nn.Module):
    """A layer that sees a sample of the backbone's maps before the first step."""

    def meet(self, maps: Sequence[Tensor]) -> None:
        raise NotImplementedError


class Head(nn.Module):
    """All that lies between a backbone's maps and the boxes. `forward` gives its raw numbers."""

    outputs: tuple[str, ...] = ("boxes", "scores")

    def targets(self, view: View) -> Sequence[NDArray[Any]]:
        """What `loss` needs to know of a view. Arrays of a batch are padded to one length."""
        raise NotImplementedError

    def loss(self, raw: Any, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        """Each view's part of each term. `seen` counts the views so far."""
        raise NotImplementedError

    def decode(self, raw: Any) -> tuple[Tensor, ...]:
        """The `outputs` for a batch of one."""
        raise NotImplementedError

    def after_step(self, done: float) -> None:
        """A chance to bound weights or to change stage, by the share of the schedule done."""


class Published(NamedTuple):
    """A paper's schedule for SGD with momentum.

    Attributes:
        stairs: from a share of the steps on, a multiple of the rate.
        burn_in: the share of the steps over which the rate rises, as a fourth power.
    """

    stairs: Sequence[tuple[float, float]]
    burn_in: float = 0.0

    def multiple(self, done: float) -> float:
        stair = [multiple for start, multiple in self.stairs if start <= done][-1]
        return stair * (done / self.burn_in) ** 4 if done < self.burn_in else stair


@dataclass(frozen=True)
class Recipe:
    """A network, and how to train it.

    Attributes:
        zooms: of each training picture, in a view of the usual `side`.
        batch, shard: views a step, and views that go through the network together.
        averaged: the share of the steps so far over which the model's weights are averaged.
        reuse: how often the frozen backbone's maps of a view are learned from.
        sides: the side of the views for a step and a seed, if it varies.
        open_ended: whether the schedule is meant to be longer than a budget.
        detection: fields of the detector that the data does not decide.
    """

    backbone: Backbone
    head: Head
    fitting: Fitting
    zooms: Doubles
    variety: Variety
    side: int
    steps: int
    rate: float
    batch: int = 8
    shard: int = 8
    averaged: float = 0.05
    reuse: int = 2
    sides: Callable[[int, int], int] | None = None
    context: Context | None = None
    published: Published | None = None
    open_ended: bool = False
    detection: Mapping[str, Any] = field(default_factory=dict)

    @property
    def shards(self) -> int:
        return -(-self.batch // self.shard)

    @classmethod
    def as_published(
        cls,
        data: Dataset,
        backbone: Backbone,
        head: Head,
        mode: Literal["stretch", "letterbox"],
        variety: Variety,
        side: int,
        **fields: Any,
    ) -> Self:
        """The papers bring every picture, whole, to one size."""
        zooms = side / longest_sides(data)
        fitting = Fitting(mode, (side, side), float(zooms.min()))
        return cls(backbone, head, fitting, zooms, variety, side, **fields)


def usual_steps(pictures: int, for_thirty: int) -> int:
    """More pictures earn more steps, but fewer each."""
    return round(for_thirty * math.pow(max(pictures / 30, 0.5), 0.6))
