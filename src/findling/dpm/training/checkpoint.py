"""The state of training as the header and arrays of a checkpoint file."""

from dataclasses import fields, replace
from typing import Any

from findling.core.modelfile import StateDict
from findling.dpm.training.margin_calibration import Scale
from findling.dpm.training.mixture import Star
from findling.dpm.training.runner import Classroom, State
from findling.dpm.training.svm.cache import Examples


def pack(steps_done: int, state: State, room: Classroom) -> StateDict:
    arrays: dict[str, Any] = {}
    pupils = []
    for index, pupil in enumerate(state.pupils):
        stars = pupil.mixture.stars
        for number, (star, examples) in enumerate(zip(stars, pupil.cache, strict=True)):
            columns = vars(examples) | {"anchors": star.anchors, "weights": star.weights}
            arrays |= {f"{index}.{number}.{name}": column for name, column in columns.items()}
        shapes = [(star.rows, star.cols, star.part_side) for star in stars]
        pupils.append({"mirrored": pupil.mixture.mirrored, "stars": shapes})
    header = {"steps": steps_done, "cursor": state.cursor, "settled": state.settled}
    pace = [room.view_seconds, room.fit_seconds]
    return StateDict(header | {"scale": state.scale, "pupils": pupils, "pace": pace}, arrays)


def unpack(contents: StateDict, start: State, room: Classroom) -> tuple[int, State]:
    """The steps done, and the state after them. What follows from the data comes from `start`."""
    header, arrays = contents.header, contents.arrays
    room.view_seconds, room.fit_seconds = header["pace"]
    pupils = []
    for index, (pupil, stored) in enumerate(zip(start.pupils, header["pupils"], strict=True)):
        stars, cache = [], []
        for number, (rows, cols, part_side) in enumerate(stored["stars"]):
            at = f"{index}.{number}"
            stars.append(
                Star(rows, cols, part_side, arrays[f"{at}.anchors"], arrays[f"{at}.weights"])
            )
            cache.append(Examples(*(arrays[f"{at}.{field.name}"] for field in fields(Examples))))
        mixture = replace(pupil.mixture, stars=tuple(stars), mirrored=stored["mirrored"])
        pupils.append(replace(pupil, mixture=mixture, cache=tuple(cache)))
    scale = Scale(*header["scale"]) if header.get("scale") else None
    return header["steps"], State(tuple(pupils), header["cursor"], header["settled"], scale)
