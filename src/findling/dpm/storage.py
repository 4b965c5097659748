"""A detector as the header and arrays of a model file."""

from dataclasses import asdict
from typing import Any

from findling.core.modelfile import StateDict
from findling.dpm.cascade.gates import Cascade, Gate
from findling.dpm.cascade.lens import Lens
from findling.dpm.context import Context
from findling.dpm.detector import ClassModel, PartDetector
from findling.dpm.grammar import Anchor, Deformation, Grammar, Rule, Structure
from findling.features.pyramid import Pyramid


def pack(detector: PartDetector) -> StateDict:
    arrays: dict[str, Any] = {}
    kinds = []
    for index, kind in enumerate(detector.kinds):
        grammar = kind.grammar
        arrays |= {f"{index}.filter.{n}": weights for n, weights in enumerate(grammar.filters)}
        arrays |= {f"{index}.box.{n}": weights for n, weights in enumerate(kind.box_weights)}
        kinds.append(
            {
                "name": kind.name,
                "most_iou": kind.nms_iou,
                "most_covered": kind.nms_ioa,
                "filters": len(grammar.filters),
                "box_weights": len(kind.box_weights),
                "rules": [[asdict(rule) for rule in rules] for rules in grammar.rules],
                "components": [asdict(rule) for rule in grammar.components],
                "padding": grammar.padding,
            }
        )
    header = {
        "kinds": kinds,
        "pyramid": asdict(detector.pyramid),
        "threshold": detector.threshold,
        "peaks_only": detector.peaks_only,
        "rival_iou": detector.cross_class_iou,
    }
    if detector.context:
        header["context"] = detector.context.header()
    if cascade := detector.cascade:
        header["cascade"] = {"lowest": cascade.lowest, "highest": cascade.highest}
        arrays |= _named("lens", cascade.lens)
        for index, gates in enumerate(cascade.gates):
            for n, gate in enumerate(gates):
                arrays |= _named(f"{index}.gate.{n}", gate)
    return StateDict(header, arrays)


def unpack(contents: StateDict) -> PartDetector:
    header, arrays = contents.header, contents.arrays
    kinds = []
    for index, kind in enumerate(header["kinds"]):
        grammar = Grammar(
            tuple(arrays[f"{index}.filter.{n}"] for n in range(kind["filters"])),
            tuple(tuple(map(_rule, rules)) for rules in kind["rules"]),
            tuple(map(_structure, kind["components"])),
            tuple(kind["padding"]),
        )
        box_weights = tuple(arrays[f"{index}.box.{n}"] for n in range(kind["box_weights"]))
        kinds.append(
            ClassModel(kind["name"], grammar, box_weights, kind["most_iou"], kind["most_covered"])
        )
    pyramid = Pyramid(**header["pyramid"])
    return PartDetector(
        tuple(kinds),
        pyramid,
        header["threshold"],
        header["peaks_only"],
        header["rival_iou"],
        cascade=_cascade(contents, kinds) if "cascade" in header else None,
        context=Context.restore(header["context"]) if "context" in header else None,
    )


def _named(prefix: str, arrays: Lens | Gate) -> dict[str, Any]:
    return {f"{prefix}.{name}": array for name, array in arrays._asdict().items()}


def _cascade(contents: StateDict, kinds: list[ClassModel]) -> Cascade:
    def arrays(prefix: str, names: tuple[str, ...]) -> list[Any]:
        return [contents.arrays[f"{prefix}.{name}"] for name in names]

    gates = tuple(
        tuple(
            Gate(*arrays(f"{index}.gate.{n}", Gate._fields))
            for n in range(len(kind.grammar.components))
        )
        for index, kind in enumerate(kinds)
    )
    return Cascade(Lens(*arrays("lens", Lens._fields)), gates, **contents.header["cascade"])


def _rule(stored: dict[str, Any]) -> Rule:
    if "children" in stored:
        return _structure(stored)
    return Deformation(stored["child"], tuple(stored["cost"]), tuple(stored["bias"]))


def _structure(stored: dict[str, Any]) -> Structure:
    children = tuple(Anchor(*child) for child in stored["children"])
    return Structure(children, tuple(stored["bias"]), tuple(stored["window"]))
