"""A detector as the header and arrays of a model file."""

from dataclasses import asdict
from typing import Any

from findling.core.modelfile import StateDict
from findling.ism.codebook import Codebook, Describer
from findling.ism.detector import Kind, ShapeDetector
from findling.ism.verifier import Verifier, Window
from findling.ism.voting import Bandwidth, Occurrences


def pack(detector: ShapeDetector) -> StateDict:
    book = detector.codebook
    arrays: dict[str, Any] = {"axes": book.axes, "centres": book.centres, "looks": book.looks}
    kinds = []
    for index, kind in enumerate(detector.kinds):
        columns = kind.seen._asdict()
        if kind.verifier:
            columns |= {"moves": kind.verifier.moves, "verifier": kind.verifier.weights}
        arrays |= {f"{index}.{name}": column for name, column in columns.items()}
        kinds.append(
            {
                "name": kind.name,
                "sizes": kind.sizes,
                "bandwidth": kind.bandwidth._asdict(),
                "room": kind.room,
                "strength": kind.strength,
                "weakest": kind.weakest,
                "most_iou": kind.nms_iou,
                "window": kind.verifier and asdict(kind.verifier.window),
            }
        )
    header = {
        "describer": asdict(book.describer),
        "reach": book.reach,
        "most_matches": book.most_matches,
        "kinds": kinds,
        "zoom": detector.zoom,
        "rival_iou": detector.cross_class_iou,
        "threshold": detector.threshold,
    }
    return StateDict(header, arrays)


def unpack(contents: StateDict) -> ShapeDetector:
    header, arrays = contents.header, contents.arrays
    codebook = Codebook(
        Describer(**header["describer"]),
        arrays["axes"],
        arrays["centres"],
        arrays["looks"],
        header["reach"],
        header["most_matches"],
    )
    kinds = tuple(_kind(kind, contents, index) for index, kind in enumerate(header["kinds"]))
    return ShapeDetector(codebook, kinds, header["zoom"], header["rival_iou"], header["threshold"])


def _kind(stored: dict[str, Any], contents: StateDict, index: int) -> Kind:
    def array(name: str) -> Any:
        return contents.arrays[f"{index}.{name}"]

    window = stored["window"]
    return Kind(
        stored["name"],
        Occurrences(*map(array, Occurrences._fields)),
        tuple(stored["sizes"]),
        Bandwidth(**stored["bandwidth"]),
        stored["room"],
        stored["most_iou"],
        window and Verifier(Window(**window), array("moves"), array("verifier")),
        stored["strength"],
        stored["weakest"],
    )
