"""`findling convert`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from findling.cli.options import Classes, Images, Overwrite, Rename, Split


def convert(
    data: Path,
    out: Path,
    /,
    *,
    to: str | None = None,
    copy_pictures: Annotated[bool, Parameter(show_default=False)] = False,
    split: Split = None,
    images: Images = None,
    classes: Classes = (),
    rename: Rename = (),
    overwrite: Overwrite = False,
) -> None:
    """Write labels in another format. The input is never changed.

    Args:
        data: A label file, or a folder of labels and pictures.
        out: A folder for voc, yolo and labelme; a file for the others.
        to: coco, voc, yolo, labelme, cvat, labelstudio, dlib or csv. Default: by the extension.
        copy_pictures: Copy the pictures too, to where that format expects them.
    """
    from findling.workflow.labels.convert import convert_labels

    convert_labels(
        data,
        out,
        to,
        split=split,
        images=images,
        classes=classes,
        rename=rename,
        copy_pictures=copy_pictures,
        overwrite=overwrite,
    )
