"""Predicting an object's box from where its filters lie, by a linear map for each component."""

import numpy as np

from findling.arrays import Doubles, Reals
from findling.core.boxes import centres, sizes


def predict_boxes(windows: Reals, filters: Reals, weights: Reals) -> Reals:
    """(N, 4) boxes from clipped windows, (N, F, 4) filter boxes and (2 F + 1, 4) weights."""
    moved: Reals = windows + _layout(windows, filters) @ weights * np.tile(_units(windows), 2)
    return moved


def fit_box_weights(windows: Reals, filters: Reals, truth: Reals, ridge: float) -> Doubles:
    """Least squares. `ridge` holds the box to the window where examples are few."""
    layout = _layout(windows, filters).astype(np.float64)
    shifts = (truth - windows) / np.tile(_units(windows), 2)
    mean = np.append(layout[:, :-1].sum(axis=0) / max(len(layout), 1), 0)
    damping = np.sqrt(ridge) * np.eye(len(mean))
    weights: Doubles = np.linalg.lstsq(
        np.vstack([layout - mean, damping]), np.vstack([shifts, np.zeros((len(mean), 4))])
    )[0]
    weights[-1] -= mean @ weights
    return weights


def _units(windows: Reals) -> Reals:
    """The original measures between the centres of the outermost pixels."""
    return np.maximum(sizes(windows) - 1, 1)


def _layout(windows: Reals, filters: Reals) -> Reals:
    offsets = (centres(filters) - centres(windows)[:, None]) / _units(windows)[:, None]
    columns = offsets.reshape(len(windows), 2 * filters.shape[1])
    return np.column_stack([columns, np.ones(len(windows), columns.dtype)])
