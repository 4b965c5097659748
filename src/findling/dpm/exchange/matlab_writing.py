"""Writing the `.mat` model of voc-release5, with the fields that its `model_create` makes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.io import savemat

from findling.arrays import Doubles, Floats
from findling.core.outputs import mark_of, replacing
from findling.dpm.detector import ClassModel
from findling.dpm.exchange.octaves import to_octaves
from findling.dpm.exchange.stars import PINNED, as_grammar, as_stars
from findling.dpm.grammar import Deformation, Rule, Structure
from findling.features.hog import CHANNELS, mirror
from findling.features.pyramid import Pyramid

_BIAS_FEATURE = 10
_MIN_COSTS = (0.001, -np.inf, 0.001, -np.inf)
_TIMES = ("slave_problem_time", "data_mining_time", "pos_latent_time")
_START = 1
_NOTHING = np.zeros((0, 0))

# A MAT file starts with 116 bytes of free text.
_DESCRIPTION = f"MATLAB 5.0 MAT-file. {mark_of('export')}".encode().ljust(116)

Fields = Mapping[str, Any]


def write_matlab_model(path: Path, source: ClassModel, pyramid: Pyramid, margin: float) -> None:
    """`margin` is the threshold."""
    stars = as_stars(source.grammar)
    grammar = as_grammar(stars, source.grammar.padding) if stars else source.grammar
    tables = _Tables(pyramid.interval)
    filters = [tables.filter(index, weights) for index, weights in enumerate(grammar.filters)]
    alternatives = [grammar.components, *[()] * len(filters), *grammar.rules]
    rules = [
        _structs([tables.rule(rule, symbol, place) for place, rule in enumerate(own, 1)])
        for symbol, own in enumerate(alternatives, _START)
    ]
    symbols = [
        {"type": "N", "filter": _NOTHING} if own else {"type": "T", "filter": index}
        for index, own in enumerate(alternatives)
    ]
    features = {"sbin": pyramid.cell, "dim": CHANNELS, "truncation_dim": CHANNELS}
    features |= {"extra_octave": pyramid.extra_octave, "bias": _BIAS_FEATURE}
    model = {
        "class": source.name,
        "year": "2007",  # The original names files by it, even for its INRIA model.
        "note": "Exported by Findling",
        "filters": _structs(filters),
        "rules": _cells(rules),
        "symbols": _structs(symbols),
        "numfilters": len(filters),
        "numblocks": len(tables.blocks),
        "numsymbols": len(symbols),
        "start": _START,
        "maxsize": grammar.padding,
        "minsize": np.min([rule.window[:1:-1] for rule in grammar.components], axis=0),
        "interval": pyramid.interval,
        "sbin": pyramid.cell,
        "thresh": margin,
        "type": "M" if stars else "G",
        "blocks": _structs(tables.blocks),
        "features": features,
        "stats": dict.fromkeys([*_TIMES, "filter_usage"], _NOTHING),
    }
    if source.box_weights:
        model["bboxpred"] = _cells([_box_fit(weights) for weights in source.box_weights]).T
    with replacing(path) as draft:
        savemat(draft, {"model": _stored(model)}, do_compression=True)
        with draft.open("r+b") as file:
            file.write(_DESCRIPTION)


class _Tables:
    """Every weight goes in a table of blocks. Symbols count from 1, and the start comes first."""

    def __init__(self, interval: int) -> None:
        self.blocks: list[Fields] = []
        self._interval = interval
        self._mirrors: dict[tuple[int, bytes], int] = {}

    def filter(self, index: int, weights: Floats) -> Fields:
        """The mirror image of an earlier filter shares its block."""
        twin = self._mirrors.get((len(weights), weights.tobytes()))
        label = twin or self._block(weights, "F", learn=1, reg_mult=1)
        if not twin:
            self._mirrors[len(weights), mirror(weights).tobytes()] = label
        size = weights.shape[:2]
        return {"blocklabel": label, "size": size, "flip": bool(twin), "symbol": _symbol(index)}

    def rule(self, rule: Rule, symbol: int, place: int) -> Fields:
        by_octave = np.array(to_octaves(rule.bias, self._interval))
        offset, is_start = by_octave[1:].max(), symbol == _START
        offsets = self._block([offset / _BIAS_FEATURE], learn=20 * is_start)
        scales = self._block(by_octave - offset, learn=is_start, reg_mult=is_start)
        left, top, cols, rows = rule.window if isinstance(rule, Structure) else (0, 0, 0, 0)
        fields = {
            "type": "S",
            "lhs": symbol,
            "rhs": None,
            "detwindow": (rows, cols),
            "shiftwindow": (-top, -left),
            "i": place,
            "offset": {"blocklabel": offsets},
            "loc": {"blocklabel": scales},
            "blocks": (offsets, scales),
        }
        if isinstance(rule, Deformation):
            moves = rule.cost != PINNED
            costs = self._block(rule.cost, "D", learn=0.1 * moves, reg_mult=10 * moves)
            return fields | {
                "type": "D",
                "rhs": _symbol(rule.child),
                "def": {"blocklabel": costs, "flip": False},
                "blocks": (offsets, costs, scales),
            }
        anchors = _cells([anchor[1:] for anchor in rule.children])
        return fields | {"rhs": [_symbol(a.symbol) for a in rule.children], "anchor": anchors}

    def _block(
        self, weights: ArrayLike, kind: str = "O", learn: float = 0, reg_mult: float = 0
    ) -> int:
        array = np.atleast_2d(weights)
        lower = np.array(_MIN_COSTS) if kind == "D" else np.full(array.size, -np.inf)
        self.blocks.append(
            {
                "w": array.reshape(-1, 1, order="F"),
                "lb": lower[:, None],
                "learn": float(learn),
                "reg_mult": float(reg_mult),
                "dim": array.size,
                "shape": array.shape,
                "type": kind,
            }
        )
        return len(self.blocks)


def _symbol(ours: int) -> int:
    return ours + _START + 1


def _box_fit(weights: Floats) -> dict[str, Floats]:
    return dict(zip(("x1", "y1", "x2", "y2"), weights.T[:, :, None], strict=True))


def _stored(value: Any) -> Any:
    """MATLAB's code takes every number to be a double."""
    if isinstance(value, Mapping):
        return {name: _stored(field) for name, field in value.items()}
    if isinstance(value, str | bool) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        return value
    return np.asarray(value, np.float64)


def _cells(values: Sequence[Any]) -> NDArray[np.object_]:
    cells = np.empty((1, len(values)), object)
    for at, value in enumerate(values):
        cells[0, at] = _stored(value)
    return cells


def _structs(records: Sequence[Fields]) -> NDArray[np.void] | Doubles:
    """A row of structures. A field that only some of them have is empty in the others."""
    if not records:
        return _NOTHING
    names = list(dict.fromkeys(name for record in records for name in record))
    structs = np.empty((1, len(records)), [(name, object) for name in names])
    for at, record in enumerate(records):
        structs[0, at] = tuple(_stored(record.get(name, _NOTHING)) for name in names)
    return structs
