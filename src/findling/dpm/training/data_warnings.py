"""Telling the user, before training, what the data cannot teach."""

import logging
from collections.abc import Sequence

from findling.data.crop_warning import warn_of_no_background
from findling.data.dataset import Dataset
from findling.dpm.training.init.root_shapes import CELL, box_sizes
from findling.dpm.training.mixture import Mixture

log = logging.getLogger(__name__)

_MANY = 0.25


def warn_of_gaps(data: Dataset, mixtures: Sequence[Mixture], zoom: float, least_iou: float) -> None:
    warn_of_no_background(data)
    for name, sizes, mixture in zip(data.classes, box_sizes(data), mixtures, strict=True):
        fewest_cells = min(star.rows * star.cols for star in mixture.stars)
        least = least_iou * fewest_cells * (CELL / zoom) ** 2
        if (small := int((sizes.prod(axis=1) < least).sum())) > _MANY * len(sizes):
            log.warning(
                "%d of the %d boxes of %s are under %.0f pixels across, too small for this model "
                "to find. Lower the setting `smallest`, or use larger pictures.",
                *(small, len(sizes), name, least**0.5),
            )
