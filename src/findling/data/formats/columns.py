"""CSV with named columns: a row for each object, in pixels."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from findling.data import shapes
from findling.data.entries import Stated, listed_entries, one_set_each
from findling.data.labels import NAMELESS, Labels, LabelSet, Mark, class_name, stated_size
from findling.data.layout import Layout
from findling.data.masks import Corners
from findling.data.named_rows import Row, find_header, read_named_rows
from findling.data.notes import MASKS_LOST, Notes
from findling.data.results import Page, text_output, tidy
from findling.data.splits import split_named
from findling.data.spreadsheet import as_text, from_text
from findling.data.text import check_thousands, flag, numbers, refuse_thousands

NAME = "CSV"
SUFFIXES = (".csv", ".tsv")

# Of several that a header has, the first counts.
_PICTURE = (
    "filepath imagepath imgpath filename imagename imagefile imgname path file image img picture "
    "imageid source"
)
_LABEL = "label class classname labelname category categoryname species name classid categoryid"
_CORNERS = (
    "x1 y1 x2 y2",
    "xmin ymin xmax ymax",
    "left top right bottom",
    "xtl ytl xbr ybr",
    "x0 y0 x1 y1",
)
_TOP_LEFT = ("x y", "left top", "xmin ymin", "x1 y1", "bboxx bboxy")
_CENTRE = ("cx cy", "xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey")
_EXTENT = ("w h", "bboxwidth bboxheight", "bboxw bboxh", "boxwidth boxheight", "width height")
_SIZE = ("imagewidth imageheight", "imgwidth imgheight", "width height")

_WRITTEN = (
    "source",
    "width",
    "height",
    "label",
    "x1",
    "y1",
    "x2",
    "y2",
    "difficult",
    "crowd",
    "split",
)


class _Columns:
    """Which columns of a header hold what. Those of the box are none if it has no box."""

    def __init__(self, header: Sequence[str]) -> None:
        def first(choices: Iterable[str]) -> list[str]:
            return next((names for names in map(str.split, choices) if {*names} <= {*header}), [])

        self.picture, self.label = first(_PICTURE.split()), first(_LABEL.split())
        self.corners, extent = first(_CORNERS), first(_EXTENT)
        self.centred = not first(_TOP_LEFT)
        anchor = first((*_TOP_LEFT, *_CENTRE))
        self.box = self.corners or (anchor + extent if anchor and extent else [])
        self.size = [name for name in first(_SIZE) if name not in self.box]

    def mark(self, row: Row) -> Mark | None:
        """None for a row that only names a picture, which is background."""
        label = from_text(row[self.label[0]]) if self.label else NAMELESS
        if not any(row[name] for name in self.box) and not (self.label and label):
            return None
        difficult = flag(row.get("difficult")) or flag(row.get("ignore"))
        crowd = flag(row.get("crowd")) or flag(row.get("iscrowd"))
        return Mark(self._box(row), class_name(label), difficult, crowd)

    def _box(self, row: Row) -> Corners:
        a, b, c, d = numbers([row[name] for name in self.box])
        if self.corners:
            return a, b, c, d
        return shapes.around_rotated(a, b, c, d) if self.centred else shapes.rectangle(a, b, c, d)


def _is_header(names: Sequence[str]) -> bool:
    columns = _Columns(names)
    return bool(columns.picture and columns.box)


def recognises(path: Path, start: bytes) -> bool:
    return find_header(start.decode(errors="replace"), _is_header) is not None


def discover(files: Sequence[Path], layout: Layout) -> list[LabelSet]:
    return one_set_each(_read, files, layout)


def _read(path: Path, layout: Layout) -> Labels:
    wanted = "source, label, x1, y1, x2, y2"
    header, rows = read_named_rows(path, _is_header, wanted, layout.notes)
    columns = _Columns(header)
    _check_commas(path, [(line, row[name]) for line, row in rows for name in columns.box])
    pictures: dict[tuple[str, str | None], Stated] = {}

    def add(row: Row) -> None:
        if not (name := from_text(row[columns.picture[0]])):
            raise ValueError("the row names no picture")
        mark, split = (
            columns.mark(row),
            split_named(row.get("split") or row.get("subset") or row.get("set") or ""),
        )
        size = stated_size(*(row[side] for side in columns.size)) if columns.size else None
        if mark and size and _is_extent(size, mark.box):
            size = None
        picture = pictures.setdefault((name, split), Stated(name, [], size, split=split))
        picture.marks.extend([mark] if mark else [])

    layout.notes.parse_numbered(add, rows, path)
    return Labels(listed_entries(pictures.values(), path, layout))


def _is_extent(size: tuple[float, float], box: Corners) -> bool:
    """`width` and `height` are the picture's in some tables, and the box's in others."""
    fits = max(abs(abs(box[2] - box[0]) - size[0]), abs(abs(box[3] - box[1]) - size[1])) <= 1
    return fits and max(box[:2]) > 1


def _check_commas(path: Path, cells: Sequence[tuple[int, str]]) -> None:
    """Among whole numbers of pixels, 1,234 is as likely to be one of them."""
    if with_commas := [(line, cell) for line, cell in cells if "," in cell]:
        check_thousands(path, cells)
        if any(cell.isdecimal() for _, cell in cells):
            refuse_thousands(path, with_commas)


def write(pages: Iterable[Page], classes: Sequence[str], path: Path | None, notes: Notes) -> None:
    with text_output(path) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(_WRITTEN)
        for page in pages:
            notes.add(MASKS_LOST, page.source.path, sum(bool(mark.mask) for mark in page.marks))
            picture = as_text(page.seen_from(path)), page.width, page.height
            table.writerows((*picture, *cells, page.split) for cells in _objects(page))


def _objects(page: Page) -> Iterator[Sequence[object]]:
    for mark in page.marks:
        yield as_text(mark.label), *map(tidy, mark.box), int(mark.difficult), int(mark.crowd)
    if not page.marks:
        yield [""] * 7
