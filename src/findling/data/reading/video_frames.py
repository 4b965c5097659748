"""The pictures for labels that go by the frame: files in a folder, or frames taken from a video."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from findling.core.outputs import replacing
from findling.data.masks.mask import LabelTransform
from findling.data.reading.diagnostics import MISSING, UNLABELLED, Diagnostics
from findling.data.reading.entries import RawRecord
from findling.data.reading.extracted_images import cache_folder
from findling.data.reading.records import Annotation, ImageRecord
from findling.errors import FindlingError
from findling.media.pictures.loading import fingerprint, picture_size
from findling.media.sources import is_picture, walk
from findling.media.video.footage import Footage, is_video
from findling.media.video.frame_order import in_frame_order

log = logging.getLogger(__name__)

_LAST_NUMBER = re.compile(r"(\d{1,12})\D*$")
_FRAME_FOLDERS = ("img1", "images")
_DECODING_VERSION = 2  # Raise it when a video's frames come out differently, or renumbered.


def frame_records(
    frames: Mapping[int, list[Annotation]],
    stated: RawRecord,
    origin: Path,
    folder: Path,
    notes: Diagnostics,
    first: int,
) -> list[ImageRecord]:
    """A frame with no labels is left out, like a picture with no label file.

    Args:
        frames: counted from 0.
        stated: what holds for all of them. Its name, if any, is the video's.
        first: the number in the name of the first frame's file, by the custom of the format.
    """
    if not frames:
        return []
    found, size = _find(stated.name, origin, folder), stated.size
    if isinstance(found, Path):
        footage = Footage(found)
        pictures = _extracted(footage, found, frames.keys())
        if pictures and footage.stretch != (1, 1):
            shown = picture_size(next(iter(pictures.values())))
            stored = round(shown[0] / footage.stretch[0]), round(shown[1] / footage.stretch[1])
            if size in (None, stored):
                notes.add("Videos with non-square pixels, whose boxes were stretched too", found)
                transform, size = LabelTransform(*shown, footage.stretch), shown
                frames = {n: [_transformed(ann, transform) for ann in frames[n]] for n in frames}
    else:
        pictures = _numbered(found, frames.keys(), origin, first)
    if not first and 0 in pictures and _number(pictures[0]) == 1:
        notes.add("Frame files whose number 1 was taken for frame 0", pictures[0].parent)
    records = []
    for frame in sorted(frames.keys() | pictures.keys()):
        if frame not in pictures:
            notes.add(MISSING, f"frame {frame + first} in {origin}")
        elif frame not in frames:
            notes.add(UNLABELLED, f"frame {frame + first} in {origin}")
        else:
            record = ImageRecord(pictures[frame], origin, frames[frame], size, split=stated.split)
            records.append(record)
    return records


def _transformed(ann: Annotation, transform: LabelTransform) -> Annotation:
    box = transform.move(np.array([ann.box], np.float64))[0].tolist()
    return ann._replace(box=tuple(box), mask=ann.mask and ann.mask.transformed(transform))


def _find(name: str, origin: Path, folder: Path) -> Path | list[Path]:
    """The video that is labelled, or the files of its frames."""
    for own in map(folder.joinpath, _FRAME_FOLDERS):
        if own.is_dir() and (pictures := list(filter(is_picture, walk(own)))):
            return pictures
    files = list(walk(folder))
    videos = list(filter(is_video, files))
    videos = [video for video in videos if video.name == name] or videos
    if len(videos) > 1:
        raise FindlingError(
            f"{origin} could label {videos[0]} or {videos[1]}. Put the one that it labels in a "
            "folder of its own, and name that with --images."
        )
    return videos[0] if videos else list(filter(is_picture, files))


def _numbered(
    pictures: Sequence[Path], wanted: Collection[int], origin: Path, first: int
) -> dict[int, Path]:
    """By the numbers in their names where those are frame numbers, and otherwise in order."""
    if len(folders := sorted({picture.parent for picture in pictures})) > 1:
        raise FindlingError(
            f"{origin} could label the frames in {folders[0]} or in {folders[1]}. "
            "Name the right folder with --images."
        )
    if (ordered := in_frame_order(pictures)) != list(pictures):  # Their numbers are times.
        return dict(enumerate(ordered))
    by_number = {number: at for at in pictures if (number := _number(at)) is not None}
    if len(by_number) < len(pictures) or not pictures:
        return dict(enumerate(pictures))
    least = min(by_number)
    # With gaps between them, files that bear the labels' own numbers were picked by those.
    picked = max(by_number) - least >= len(by_number) and all(
        frame + first in by_number for frame in wanted
    )
    start = least if least <= 1 and not picked else first
    frames = {number - start: picture for number, picture in by_number.items()}
    # Names such as IMG_4032.jpg are a camera's numbers, which no label refers to.
    return frames if least <= 1 or frames.keys() & wanted else dict(enumerate(pictures))


def _number(picture: Path) -> int | None:
    return int(match[1]) if (match := _LAST_NUMBER.search(picture.stem)) else None


def _extracted(footage: Footage, video: Path, wanted: Collection[int]) -> dict[int, Path]:
    folder = cache_folder(f"{fingerprint(video)}-{_DECODING_VERSION}")
    files = {frame: folder / f"frame_{frame:06d}.jpg" for frame in wanted}
    if absent := {frame for frame, file in files.items() if not file.is_file()}:
        log.info("Keeping the labelled frames of %s in %s.", video, folder)
        with closing(footage.frames()) as frames:
            for frame in frames:
                if frame.index in absent:
                    with replacing(files[frame.index]) as draft:
                        Image.fromarray(frame.pixels).save(draft, quality=95, subsampling=0)
                    absent.remove(frame.index)
                if not absent:
                    break
    return {frame: file for frame, file in files.items() if frame not in absent}
