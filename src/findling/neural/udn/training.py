"""Training on the shared loop: first the proposer, then its proposals, and then the network."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from findling.arrays import Doubles
from findling.core import boxes as geometry
from findling.core.modelfile import StateDict
from findling.data.dataset import Dataset
from findling.neural.augment.colour import Colours
from findling.neural.augment.sample import Variety
from findling.neural.augment.symmetry import Symmetry, find_symmetry
from findling.neural.inference.preprocess import Fitting
from findling.neural.inference.session import Runner
from findling.neural.models.backbones import Backbone, load_backbone
from findling.neural.training.devices import borrowing_torch, find_device
from findling.neural.training.input_scale import clear_boxes
from findling.neural.training.loop import Run
from findling.neural.training.recipe import Recipe, usual_steps
from findling.neural.training.trainer import allowed_overlaps, shelve_pictures
from findling.neural.udn.detector import Proposer, Rescorer
from findling.neural.udn.first_layer import FILTERS, FirstLayer
from findling.neural.udn.heads import DefaultHead, PublishedHead
from findling.neural.udn.layout import Layout
from findling.neural.udn.mining import Propose, mine
from findling.neural.udn.sampler import Sampler, pools, stray
from findling.neural.udn.settings import UdnSettings
from findling.training.context import TrainContext, TrainResult
from findling.training.stages import Stages

_PROPOSALS_UNTIL = 0.45  # Of a budget.
_OCCLUSION = 0.25
_TRUST = 0.3
_STEPS_FOR_THIRTY = 250
_SAME_COLOURS = Colours(0, 1, 1, 0)


def train(
    data: Dataset,
    settings: UdnSettings,
    ctx: TrainContext,
    get_proposer: Callable[[Stages], tuple[Proposer, Propose]],
) -> TrainResult[Rescorer]:
    """The proposer is asked for late, so that a wrong device or backbone is reported at once."""
    find_device(ctx.device)
    stages, paper = Stages(ctx), settings.preset == "paper"
    with borrowing_torch(ctx.seed):
        layout = Layout.published() if paper else Layout.fitted(_usual_aspect(data))
        recipe = _recipe(data, settings, layout, ctx)
        proposer, propose = get_proposer(stages)
        mining = partial(mine, data, propose, settings.proposals)
        mined = stages.run("proposals", _PROPOSALS_UNTIL, mining)
        usual_trust = 0.0 if paper else _TRUST
        fields: dict[str, Any] = allowed_overlaps(data) | {
            "floor": mined.header["floor"],
            "trust": usual_trust if settings.trust is None else settings.trust,
            "refines": not paper,
            "moves_parts": settings.deformation,
            "reasons": settings.visibility,
        }

        def detector(graph: bytes) -> Rescorer:
            return Rescorer(proposer, Runner(graph), layout, data.classes, **fields)

        last = stages.last()
        samplers = _samplers(data, settings, recipe, layout, mined, last)
        return Run(recipe, samplers, last).complete(detector, data)


def _recipe(data: Dataset, settings: UdnSettings, layout: Layout, ctx: TrainContext) -> Recipe:
    classes, window = len(data.classes), layout.window
    head: PublishedHead | DefaultHead
    if settings.preset == "paper":
        backbone = Backbone([FILTERS], FirstLayer())
        head = PublishedHead(FILTERS, classes, layout, settings)
        # It cannot move a box, so it must learn to prefer the well-placed one.
        variety = Variety(partial(stray, reach=0.5), _SAME_COLOURS, focused=1 / 6)
        batch, rate = 60, 0.02
    else:
        backbone = load_backbone(settings.of_backbone, ctx)
        head = DefaultHead(backbone.channels, classes, layout, settings)
        variety, batch, rate = Variety(stray, focused=0.45), 48, 0.004
    batch = settings.batch or batch
    labelled = sum(bool(sample.usable.any()) for sample in data)
    return Recipe(
        backbone,
        head,
        Fitting("zoom", window.size),
        _zooms(data, layout),
        variety,
        side=max(window.size),
        steps=settings.steps or usual_steps(labelled, _STEPS_FOR_THIRTY),
        rate=settings.rate or rate,
        batch=batch,
        shard=min(batch, 64),
        reuse=3,
    )


def _usual_aspect(data: Dataset) -> float:
    widths, heights = geometry.sizes(clear_boxes(data)[0]).T
    return float(np.median(heights / widths))


def _zooms(data: Dataset, layout: Layout) -> Doubles:
    """No picture is needed at more pixels than fill the window with the smallest object."""
    smallest = geometry.sizes(clear_boxes(data)[0]).min(axis=0)
    return np.full(len(data), (geometry.sizes(layout.window.body) / smallest).max())


def _samplers(
    data: Dataset,
    settings: UdnSettings,
    recipe: Recipe,
    layout: Layout,
    mined: StateDict,
    ctx: TrainContext,
) -> tuple[Sampler, Sampler]:
    """That for before validation, and that for after it."""
    picture = shelve_pictures(data, recipe.zooms, ctx)
    if settings.preset == "paper":
        symmetry, occlusion = Symmetry.stated(settings.mirror, False), 0.0
    else:
        symmetry, occlusion = find_symmetry(data, picture, settings.mirror, False), _OCCLUSION
    if settings.occlusion is not None:
        occlusion = settings.occlusion
    sources, variety = pools(data, mined, ctx.seed), replace(recipe.variety, symmetry=symmetry)
    sampler = partial(Sampler, data, picture, layout.window, sources, variety, occlusion)
    return sampler(absent=ctx.validation.held_out), sampler(favoured=ctx.validation.held_out)
