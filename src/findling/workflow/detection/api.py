"""Detection from Python: `detect_each`, `draw`, `measure` and `save_detections`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from findling.arrays import Floats
from findling.core.arguments import PathLike, as_path, check_type, optional_path
from findling.core.classes import ClassList, Renaming
from findling.core.detections import Detections, check_threshold
from findling.core.outputs import check_output
from findling.data.dataset import Dataset
from findling.drawing.styles import Style
from findling.errors import FindlingError
from findling.media.addresses import as_source
from findling.media.pictures.loading import Picture, as_pixels, as_raster, rereadable
from findling.media.pictures.raster import reporting_read_errors
from findling.media.pictures.writing import DRAWING, save_picture
from findling.media.pixel_size import PixelSize
from findling.media.sources import Source, absolute, shared_length
from findling.media.video.footage import Footage, is_footage
from findling.runtime.pool import Pool, open_pool
from findling.runtime.progress import Progress
from findling.workflow.detection import inputs
from findling.workflow.detection.crops import EarlierCrops, cut_crops, save_crops
from findling.workflow.detection.label_images import label_image_path, save_label_image
from findling.workflow.detection.measurements import Measurements, column_names
from findling.workflow.detection.pipeline import detect_frames
from findling.workflow.detection.worker import DetectWorker, FrameResult
from findling.workflow.model.loading import ModelOrPath, as_model
from findling.workflow.model.model import Model
from findling.workflow.model.origin import Origin, origin_of
from findling.workflow.video.span import SourcePosition, Span

Pictures: TypeAlias = Iterable[Picture] | Dataset | Footage | PathLike

_MAX_COLOUR_CHANNELS = 4


def detect_each(
    model: ModelOrPath,
    pictures: Pictures,
    threshold: float | None = None,
    *,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    classes: ClassList = None,
    rename: Renaming = None,
    cluster: str | None = None,
) -> Iterator[Detections]:
    """The detections in many pictures or frames, in order, found on all cores or on a cluster.

    Where pictures differ in size from the training pictures, their scale is decided from the whole
    folder or list. A picture that cannot be read raises `FindlingError` when its turn comes.

    Args:
        model: a `Model`, or anything that `load` opens.
        pictures: a list or other iterable of what `Model.detect` takes, a `Dataset`, a
            `Footage`, or the path of a folder, a picture, a video, a TIFF stack or a camera.
        threshold: the lowest score to keep, from 0 to 1. The default is the model's own.
        start: where to start in a video, in seconds or as text such as `"1:05"`.
        end: where to stop in a video.
        fps: frames a second, for a path. With this, `start` or `end`, a folder is one video.
        classes: the only classes to keep, by their old or new names.
        rename: new names for classes, as in `{"kitten": "cat"}`. `"*"` stands for all the others.
        cluster: the address of a Dask scheduler, whose workers then search the pictures.

    Returns:
        A `Detections` for each picture or frame. Its `source` and `frame` say which that is.

    Examples:
        >>> for found in findling.detect_each("cells.findling", "photos"):
        ...     print(found.source.name, len(found))
        0.png ...
    """
    check_threshold(threshold)
    model = as_model(model).select_classes(classes, rename)
    worker = DetectWorker(model, model.threshold if threshold is None else threshold)
    frames = _input_frames(model, pictures, Span.of(start, end, fps))
    return _detections(worker, frames, open_pool(cluster))


def draw(
    picture: Picture,
    detections: Detections,
    output: PathLike | None = None,
    *,
    style: Style | None = None,
    legend: bool = True,
    heat: Floats | None = None,
    overwrite: bool = False,
) -> Image.Image:
    """A copy of a picture with its detections drawn in, above a legend of their counts.

    Args:
        picture: anything that `Model.detect` takes. It is shown as the model saw it.
        detections: those of that picture.
        output: a file to save the drawing in, such as `drawn.png`.
        style: `captions`, `boxes`, `outlines` or `dots`. The default is `outlines` for a crowded
            picture, and otherwise `captions`.
        legend: whether to add the legend. Without it, the drawing has the size of the picture.
        heat: what `Model.heat` gives, to tint the picture with.
        overwrite: whether to replace a file that is not an earlier drawing.

    Returns:
        An RGB Pillow image.

    Examples:
        >>> found = findling.load("cells.findling").detect("photo.jpg")
        >>> findling.draw("photo.jpg", found, "drawn.png").mode
        'RGB'
    """
    from findling.drawing.overlay import draw_detections, draw_objects, tint

    check_type("the picture first, and then its Detections", Detections, detections=detections)
    if style not in (None, *get_args(Style)):
        raise FindlingError(f"There is no style {style!r}. Give {', '.join(get_args(Style))}.")
    if heat is not None and not (isinstance(heat, np.ndarray) and heat.ndim == 3 and heat.size):
        raise FindlingError("The heat is no array of (classes, rows, cols). Give model.heat(...).")
    picture, origin = rereadable(picture), origin_of(detections)
    pixels = origin.read(picture) if origin else as_pixels(picture)
    pixels = pixels if heat is None else tint(pixels, heat)
    classes = origin.classes if origin else ()
    drawing = (draw_detections if legend else draw_objects)(pixels, detections, classes, style)
    if path := optional_path(output, "output"):
        check_output(path, DRAWING, overwrite, [picture] if isinstance(picture, Path) else [])
        save_picture(drawing, path)
    return drawing


def measure(
    picture: Picture, detections: Detections, *, pixel_size: str | None = None
) -> dict[str, NDArray[Any]]:
    """The size of each object and, if it has a mask, its shape and mean intensities.

    Args:
        picture: anything that `Model.detect` takes. Its values are measured as they are stored.
        detections: those of that picture.
        pixel_size: such as `"0.5um"`. The default is a TIFF's own calibration, or else pixels.

    Returns:
        The columns of `findling detect --measure` from `object` on, for a pandas or polars
        `DataFrame`. What cannot be measured is NaN.

    Examples:
        >>> found = findling.Detections([[10, 10, 30, 20]], [0.9], ["cell"])
        >>> table = findling.measure("photo.jpg", found, pixel_size="0.5um")
        >>> table["width"].tolist(), table["unit"].tolist()
        ([10.0], ['um'])
    """
    check_type("the picture first, and then its Detections", Detections, detections=detections)
    values, unit = _measured(picture, detections, _optional_size(pixel_size))
    return {
        "object": np.arange(1, len(detections) + 1),
        "label": detections.labels.copy(),
        "score": detections.scores.copy(),
        "unit": np.full(len(detections), unit),
        **dict(zip(column_names(values.shape[1]), values.T, strict=True)),
    }


def save_detections(
    detections: Detections | Iterable[Detections],
    output: PathLike,
    *,
    to: str | None = None,
    counts: PathLike | None = None,
    crops: PathLike | None = None,
    measure: PathLike | None = None,
    masks: PathLike | None = None,
    pixel_size: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write detections as a table or as labels, just as `findling detect --output` does.

    Args:
        detections: what `Model.detect` or `detect_each` found in files, filtered as you like.
        output: a file, or a folder for `voc`, `yolo` and `labelme`. In a folder, a picture that
            has labels already keeps them.
        to: `coco`, `voc`, `yolo`, `labelme`, `cvat`, `labelstudio`, `dlib` or `csv`. By default
            `.json` means `coco`, and `.csv` means `csv`, the only format for video.
        counts: a CSV file for the number of objects of each class in each picture or frame.
        crops: a folder for a small picture of each object. This is for pictures, not for video.
        measure: a CSV file for each object's measurements. This too is only for pictures.
        masks: a folder for a label image of each picture or frame.
        pixel_size: for the measurements, such as `"0.5um"`. The default is a TIFF's own.
        overwrite: whether to replace existing labels and tables, and lose any corrections in them.

    Examples:
        >>> results = findling.detect_each("cells.findling", "photos")
        >>> findling.save_detections(results, "found.json", counts="counts.csv")
    """
    from findling.data.writing.api import LabelOutput
    from findling.workflow.detection.outputs import DetectOutputs

    check_type("the name of a format", str | None, to=to)
    labels = LabelOutput.choose(as_path(output, "output"), to)
    counts, crops = optional_path(counts, "counts"), optional_path(crops, "crops")
    measure, masks = optional_path(measure, "measure"), optional_path(masks, "masks")
    size = _optional_size(pixel_size)
    results, origins = _with_origins(detections)
    sources = list(dict.fromkeys(result.source for result in results))
    known = (name for origin in origins for name in origin.classes)
    renamed = sorted({name for result in results for name in result.found.labels.tolist()})
    classes = tuple(dict.fromkeys([*known, *renamed]))
    videos = {source for source in sources if is_footage(source.path)}
    if crops and videos:
        raise FindlingError("The frames of a video are gone. Crop them with `findling detect`.")
    if measure and videos:
        raise FindlingError("The frames of a video are gone. Measure them with `findling detect`.")
    outputs = DetectOutputs(
        labels, counts=counts, measurements=measure, masks=masks, pixel_size=size
    ).claimed(sources, [], classes, overwrite)
    if measure:
        results = [r._replace(measured=_measured(r.source.path, r.found, size)) for r in results]
    if masks:
        for one in results:
            path = label_image_path(masks, one.source, one.frame if one.source in videos else None)
            save_label_image(path, one.found, one.width, one.height)
    if crops:
        (earlier := EarlierCrops(crops, sources, classes)).claim([], overwrite)
        for result, origin in zip(results, origins, strict=True):
            pixels = cut_crops(origin.read(result.source.path), result.found)
            save_crops(crops, result.source, None, pixels, result.found.labels)
        earlier.remove_stale()
    outputs.write(results, classes)


def _optional_size(pixel_size: str | None) -> PixelSize | None:
    return None if pixel_size is None else PixelSize.parse(pixel_size)


def _measured(picture: Picture, found: Detections, pixel_size: PixelSize | None) -> Measurements:
    raster, origin = as_raster(picture), origin_of(found)
    height, width, _ = raster.values.shape
    if origin and tuple(origin.size) != (width, height):
        raise FindlingError(
            f"{raster.name} is {width} x {height} pixels, but the objects were found in a picture "
            f"of {origin.size[0]} x {origin.size[1]}. Measure a picture of that size."
        )
    return Measurements.of(raster, found, pixel_size)


def _input_frames(model: Model, pictures: Pictures, span: Span) -> inputs.InputFrames:
    if isinstance(pictures, str | os.PathLike):
        from findling.workflow.detection.outputs import DetectOutputs

        sources = DetectOutputs().find_sources([as_source(pictures)], timed=span != Span())
        return inputs.source_frames(model, sources, span, Progress())
    if isinstance(pictures, Footage):
        if span.fps is not None:
            raise FindlingError("A Footage has its frame rate already. Give fps to Footage.")
        source = Source(path := Path(pictures.name), Path(path.name))
        return inputs.video_frames(model, source, pictures, span, Progress(), SourcePosition())
    if span != Span():
        raise FindlingError("A list of pictures has no times. Leave out start, end and fps.")
    if isinstance(pictures, Dataset):
        pictures = [sample.path for sample in pictures]
    if not _are_pictures(pictures):
        raise FindlingError(
            f"detect_each takes a list of pictures, a path or a Footage, and this is of type "
            f"{type(pictures).__name__}. For one picture, use Model.detect."
        )
    if isinstance(pictures, list | tuple):  # Another sequence may load its pictures lazily.
        pictures = [*map(rereadable, pictures)]
        for picture in pictures:
            if isinstance(picture, Path):
                with reporting_read_errors(picture):
                    picture.stat()
            elif not isinstance(picture, bytes | Image.Image):
                as_raster(picture)  # This checks an array's shape and type.
    return inputs.picture_frames(model, pictures)


def _are_pictures(value: object) -> bool:
    """Whether iterating gives pictures, and not the rows or the bytes of one."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.ndim > 3 or (value.ndim == 3 and value.shape[2] > _MAX_COLOUR_CHANNELS)
    is_file = isinstance(value, bytes | bytearray) or hasattr(value, "read")
    return not is_file and (isinstance(value, Iterable) or hasattr(value, "__getitem__"))


def _detections(
    worker: DetectWorker, frames: inputs.InputFrames, opening: AbstractContextManager[Pool]
) -> Iterator[Detections]:
    read, classes = worker.model.read, worker.model.classes
    with opening as pool, closing(frames), closing(detect_frames(worker, frames, pool)) as results:
        for item, result in results:
            if result.error:
                raise FindlingError(result.error)
            origin = Origin.of(item.picture, read, (result.width, result.height), classes)
            if item.footage:
                origin = origin._replace(source=item.source.path, frame=item.frame)
            yield origin.attach(result.found)


def _with_origins(
    detections: Detections | Iterable[Detections],
) -> tuple[list[FrameResult], list[Origin]]:
    """The results to save. Their names start below the deepest folder that holds every picture."""
    by_frame: dict[tuple[Path, int], tuple[Detections, Origin]] = {}
    if isinstance(detections, Detections) or not isinstance(detections, Iterable):
        detections = [detections]
    for found in detections:
        if (origin := origin_of(found)) is None or origin.source is None:
            raise FindlingError(
                "Saved detections name their picture's file, and these have none. Save what "
                "Model.detect or detect_each gives for a path, or use Detections.to_table."
            )
        if (key := (origin.source, origin.frame)) in by_frame:
            raise FindlingError(f"There are two results for {origin.source}. Give each once.")
        by_frame[key] = found, origin
    if not by_frame:
        raise FindlingError("There is nothing to save. Give the results of at least one picture.")
    parts = {path: absolute(path).parts for path, _ in by_frame}
    depth = max(shared_length(*(each[:-1] for each in parts.values())), 1)
    results = [
        FrameResult(Source(path, Path(*parts[path][depth:])), frame, *origin.size, found)
        for (path, frame), (found, origin) in by_frame.items()
    ]
    return results, [origin for _, origin in by_frame.values()]
