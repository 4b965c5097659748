"""Reading the `.mat` models of voc-release5."""

from pathlib import Path
from typing import Any

import numpy as np

from findling.arrays import Doubles, Floats
from findling.core.logistic import logistic
from findling.dpm.detector import ClassModel, PartDetector
from findling.dpm.exchange.mat_file import read_variable
from findling.dpm.exchange.octaves import from_octaves
from findling.dpm.grammar import Anchor, Deformation, Grammar, Rule, Structure
from findling.errors import FindlingError
from findling.features.hog import CHANNELS, mirror
from findling.features.pyramid import Pyramid

_MAX_SETTING = 100


def read_matlab_model(path: Path) -> PartDetector:
    try:
        model = read_variable(path, "model")
        if not (4 <= model.sbin <= _MAX_SETTING and 1 <= model.interval <= _MAX_SETTING):
            raise ValueError("its sbin or interval is out of range")
        if model.sbin % (4 if model.features.extra_octave else 2):
            raise ValueError(f"its sbin of {model.sbin:g} cannot be halved for its finer octaves")
        pyramid = Pyramid(int(model.sbin), int(model.interval), bool(model.features.extra_octave))
        box_weights = tuple(
            np.column_stack([fit.x1, fit.y1, fit.x2, fit.y2]).astype(np.float32)
            for fit in np.atleast_1d(getattr(model, "bboxpred", []))
        )
        imported = ClassModel(str(getattr(model, "class")), _Reader(model).grammar(), box_weights)
        return PartDetector((imported,), pyramid, float(logistic(model.thresh)))
    except Exception as error:  # SciPy's reader fails in many ways, and so do missing fields.
        raise FindlingError(
            f"{path} is damaged or is not a voc-release5 model ({error}). "
            "It must hold the variable `model`, saved with -v7 or earlier."
        ) from error


class _Reader:
    """The file counts from 1, and keeps every weight in a table of blocks."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._filters = np.atleast_1d(model.filters)
        self._symbols = {int(item.symbol): index for index, item in enumerate(self._filters)}
        self._rules: list[tuple[Rule, ...]] = []

    def grammar(self) -> Grammar:
        components = tuple(map(self._structure, self._alternatives(self._model.start)))
        rows, cols = np.ceil(self._model.maxsize).astype(int).tolist()
        filters = tuple(map(self._filter, self._filters))
        return Grammar(filters, tuple(self._rules), components, (rows, cols))

    def _block(self, owner: Any) -> Doubles:
        return np.ravel(self._model.blocks[int(owner.blocklabel) - 1].w).astype(np.float64)

    def _filter(self, item: Any) -> Floats:
        shape = (*item.size.astype(int), CHANNELS)
        weights = np.ascontiguousarray(self._block(item).reshape(shape, order="F"), np.float32)
        return mirror(weights) if item.flip else weights

    def _alternatives(self, symbol: float) -> list[Any]:
        return list(np.atleast_1d(self._model.rules[int(symbol) - 1]))

    def _symbol(self, symbol: float) -> int:
        if int(symbol) not in self._symbols:
            rules = tuple(
                self._structure(rule) if rule.type == "S" else self._deformation(rule)
                for rule in self._alternatives(symbol)
            )
            self._symbols[int(symbol)] = len(self._filters) + len(self._rules)
            self._rules.append(rules)
        return self._symbols[int(symbol)]

    def _structure(self, rule: Any) -> Structure:
        anchors = np.vstack(list(rule.anchor)).reshape(-1, 3).astype(int).tolist()
        children = tuple(
            Anchor(self._symbol(child), *anchor)
            for child, anchor in zip(np.atleast_1d(rule.rhs), anchors, strict=True)
        )
        (up, leftward), (rows, cols) = rule.shiftwindow.tolist(), rule.detwindow.tolist()
        return Structure(children, self._bias(rule), (-leftward, -up, cols, rows))

    def _deformation(self, rule: Any) -> Deformation:
        moving = getattr(rule, "def")
        dx2, dx, dy2, dy = self._block(moving).tolist()
        cost = (dx2, -dx if moving.flip else dx, dy2, dy)
        return Deformation(self._symbol(rule.rhs), cost, self._bias(rule))

    def _bias(self, rule: Any) -> tuple[float, ...]:
        by_octave = self._model.features.bias * self._block(rule.offset) + self._block(rule.loc)
        return from_octaves(by_octave, int(self._model.interval))
