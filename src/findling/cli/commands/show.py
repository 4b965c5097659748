"""`findling show`."""

from findling.cli import options
from findling.cli.loading import load_model
from findling.core.outputs import check_output


def show(
    source: options.Source,
    /,
    *,
    output: options.RequiredOutput,
    at: str | None = None,
    fps: float | None = None,
    config: options.Config = None,
    assignments: options.Assignments = (),
    overwrite: options.Overwrite = False,
) -> None:
    """Draw what a model has learned, or a picture or frame under a grid of pixel positions.

    Args:
        source: A model, a picture, a video, a TIFF stack or a folder of frames.
        output: The picture to write, such as model.png.
        at: The time of the frame. Default: the first frame.
        fps: Frames a second, for a stack or a folder of frames.
    """
    from findling.media.pictures.writing import DRAWING, save_picture
    from findling.media.sources import is_picture
    from findling.media.video.footage import is_footage

    inputs = [source, *(source.iterdir() if source.is_dir() else ()), *filter(None, [config])]
    check_output(output, DRAWING, overwrite, inputs)
    if is_footage(source) or at is not None or fps is not None:
        from findling.workflow.video.still import gridded_frame

        picture = gridded_frame(source, at, fps)
    elif is_picture(source):
        from findling.drawing.grid import draw_grid
        from findling.media.pictures.loading import as_pixels

        picture = draw_grid(as_pixels(source))
    else:
        picture = load_model(source, config, assignments).detector.visualise()
    save_picture(picture, output)
