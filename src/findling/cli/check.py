"""`findling check`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from findling.cli import options
from findling.cli.progress import showing_progress
from findling.core.errors import FindlingError

if TYPE_CHECKING:
    from findling.workflow.checking import Checkup

_MOST_PLACES = 10


def check(
    data: Path,
    /,
    *,
    output: options.Output = None,
    json: Annotated[bool, Parameter(show_default=False)] = False,
    split: options.Split = None,
    images: options.Images = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
) -> None:
    """List every problem in labelled pictures, with counts and box sizes by class.

    Args:
        data: A label file, or a folder of labels and pictures.
        output: A contact sheet to draw, such as sheet.png.
        json: Print JSON, which lists every place of every remark.
        overwrite: Replace a contact sheet that lies among the data.
    """
    options.limit_threads(threads)
    from findling.core.outputs import save_picture
    from findling.data.notes import Notes
    from findling.data.reading import read_labels
    from findling.drawing.sheet import contact_sheet
    from findling.workflow.checking import examine
    from findling.workflow.output_checks import check_outputs

    reading = read_labels(data, split, images, Notes(thorough=True))
    if output:
        folders = {sample.path.parent for sample in reading.dataset}
        check_outputs([], [output], [*reading.files_used(), *folders], overwrite)
    with showing_progress() as progress:
        checkup = examine(reading, progress)
    print(dumps(asdict(checkup), indent=2) if json else "\n".join(_lines(checkup)))
    if output and reading.dataset.samples:
        save_picture(contact_sheet(reading.dataset), output)
    if checkup.problems:
        raise FindlingError(f"Problems in {data}: {len(checkup.problems)}, as listed above.")


def _lines(checkup: "Checkup") -> Iterator[str]:
    yield f"Format: {', '.join(checkup.formats)}"
    yield from _table(
        ["split", "pictures", "background", "boxes"],
        [[name, s.pictures, s.background, s.boxes] for name, s in checkup.splits.items()],
    )
    yield from _table(
        ["class", "boxes", "pictures", "difficult", "crowds", "masks", "width", "height"],
        [
            [
                name,
                c.boxes,
                c.pictures,
                c.difficult,
                c.crowds,
                c.masks,
                *map(_spread, (c.widths, c.heights)),
            ]
            for name, c in checkup.classes.items()
        ],
    )
    yield "Widths and heights are the least / the median / the most, in pixels."
    for remark in checkup.remarks:
        yield f"\n{remark.kind}: {remark.count}"
        yield from (f"  {place}" for place in remark.places[:_MOST_PLACES])
        if (more := len(remark.places) - _MOST_PLACES) > 0:
            yield f"  and {more} more, which --json lists"
    yield f"\nProblems: {len(checkup.problems) or 'none'}"
    yield from (f"  {problem}" for problem in checkup.problems)


def _spread(values: Sequence[float]) -> str:
    return " / ".join(f"{value:.0f}" for value in values)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    lines = [header, *([str(cell) for cell in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    yield ""
    for name, *cells in lines:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
