"""Predicting an object's box from where its filters lie, by a linear map for each component."""

import numpy as np

from findling.arrays import Doubles, Reals
from findling.core.boxes import centres, sizes


def predict_boxes(windows: Reals, filters: Reals, weights: Reals) -> Reals:
    """(N, 4) boxes from clipped windows, (N, F, 4) filter boxes and (2 F + 1, 4) weights."""
    moved: Reals = windows + _predictors(windows, filters) @ weights * np.tile(_units(windows), 2)
    return moved


def fit_box_weights(windows: Reals, filters: Reals, truth: Reals, ridge: float) -> Doubles:
    """The weights of `predict_boxes`, by ridge regression towards the unchanged window."""
    predictors = _predictors(windows, filters).astype(np.float64)
    shifts = (truth - windows) / np.tile(_units(windows), 2)
    mean = np.append(predictors[:, :-1].sum(axis=0) / max(len(predictors), 1), 0)
    damping = np.sqrt(ridge) * np.eye(len(mean))
    weights: Doubles = np.linalg.lstsq(
        np.vstack([predictors - mean, damping]), np.vstack([shifts, np.zeros((len(mean), 4))])
    )[0]
    weights[-1] -= mean @ weights
    return weights


def _units(windows: Reals) -> Reals:
    """The windows' sizes as voc-release5 measures them: between the outermost pixels' centres."""
    return np.maximum(sizes(windows) - 1, 1)


def _predictors(windows: Reals, filters: Reals) -> Reals:
    offsets = (centres(filters) - centres(windows)[:, None]) / _units(windows)[:, None]
    columns = offsets.reshape(len(windows), 2 * filters.shape[1])
    return np.column_stack([columns, np.ones(len(windows), columns.dtype)])
