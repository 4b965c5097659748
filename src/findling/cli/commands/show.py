"""`findling show`."""

from pathlib import Path

from findling.cli import options
from findling.cli.loading import load_model
from findling.core.outputs import check_output
from findling.errors import FindlingError


def show(
    source: options.Source,
    picture: Path | None = None,
    /,
    *,
    output: options.RequiredOutput,
    at: str | None = None,
    fps: float | None = None,
    config: options.Config = None,
    assignments: options.Assignments = (),
    overwrite: options.Overwrite = False,
) -> None:
    """Draw what a model has learned or responds to, or a frame under a grid of pixel positions.

    Args:
        source: A model, a picture, a video, a TIFF stack or a folder of frames.
        picture: Optional, after a model. Draw which parts of its objects the model responds to.
        output: The picture to write, such as model.png.
        at: The time of the frame. Default: the first frame.
        fps: Frames a second, for a stack or a folder of frames.
    """
    from findling.media.pictures.writing import DRAWING, save_picture
    from findling.media.sources import is_picture
    from findling.media.video.footage import is_footage

    inputs = [
        source,
        *(source.iterdir() if source.is_dir() else ()),
        *filter(None, [picture, config]),
    ]
    check_output(output, DRAWING, overwrite, inputs)
    wants_frame = is_footage(source) or at is not None or fps is not None
    if picture and (wants_frame or is_picture(source) or is_footage(picture)):
        raise FindlingError(
            f"Cannot show {source} with {picture}. Give a model and then a still picture, without "
            "--at or --fps. For a grid, give one picture or video."
        )
    if wants_frame:
        from findling.workflow.video.still import gridded_frame

        drawing = gridded_frame(source, at, fps)
    elif is_picture(source):
        from findling.drawing.grid import draw_grid
        from findling.media.pictures.loading import as_pixels

        drawing = draw_grid(as_pixels(source))
    else:
        from findling.workflow.model.visualise import draw_model

        drawing = draw_model(load_model(source, config, assignments), picture)
    save_picture(drawing, output)
