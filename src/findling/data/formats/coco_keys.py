"""COCO's keys, from the other spellings that scripts and data sets give them."""

from pathlib import Path
from typing import Any

from findling.data.parsing.json_xml import JsonObject
from findling.errors import FindlingError

# In lower case and without underscores. Of several that a file has, the first counts.
_SECTIONS = {
    "images": "images image imgs",
    "categories": "categories category classes",
    "annotations": "annotations annotation anns objects instances labels",
}
_FIELDS = {
    "images": {
        "id": "id imageid",
        "file_name": "filename file filepath path imagepath imagename name cocourl",
        "width": "width",
        "height": "height",
    },
    "categories": {"id": "id categoryid", "name": "name categoryname label"},
    "annotations": {
        "image_id": "imageid imgid",
        "category_id": "categoryid catid classid category",
        "bbox": "bbox box boundingbox",
        "iscrowd": "iscrowd crowd",
        "segmentation": "segmentation segmentations",
    },
}


def sections(document: Any, path: Path) -> dict[str, list[JsonObject]]:
    """The records of `images`, `categories` and `annotations`, under COCO's own keys."""
    keys = {_folded(key): key for key in document} if isinstance(document, dict) else {}
    if not keys.keys() & _SECTIONS["images"].split():
        raise FindlingError(
            f'{path} has no list of "images", so it is not a COCO label file, and it is not '
            "LabelMe's or Label Studio's either. Export the labels again."
        )
    found = {}
    for name, spellings in _SECTIONS.items():
        present = (keys[one] for one in spellings.split() if one in keys and document[keys[one]])
        records = document[key] if (key := next(present, None)) else []
        if not isinstance(records, list):
            raise FindlingError(f'{path}: "{key}" is not a list. Export the labels again.')
        found[name] = _respelled(records, _FIELDS[name])
    if not found["annotations"] and (place := _place_of_boxes(document)):
        raise FindlingError(
            f'{path} has its boxes under "{place}". COCO has them in one list, named '
            '"annotations", beside "images". Move them there.'
        )
    return found


def _folded(key: str) -> str:
    return "".join(filter(str.isalnum, key)).lower()


def _respelled(records: list[Any], fields: dict[str, str]) -> list[Any]:
    keys = set[str]().union(*(record for record in records if isinstance(record, dict)))
    renames = [
        (key, name)
        for name, spellings in fields.items()
        for spelling in spellings.split()
        for key in sorted(keys - {name})
        if _folded(key) == spelling
    ]
    for record in records if renames else ():
        for key, name in renames if isinstance(record, dict) else ():
            if key in record:
                record.setdefault(name, record[key])
    return records


def _place_of_boxes(document: JsonObject) -> str | None:
    """The key at the top below which, at any depth, something has a box or a mask."""
    telling = {*_FIELDS["annotations"]["bbox"].split(), "boxes", "bboxes", "segmentation"}
    for top, value in document.items():
        waiting = [value]
        while waiting:
            if isinstance(item := waiting.pop(), dict):
                if telling & {_folded(key) for key in item if item[key]}:
                    return top
                waiting += item.values()
            elif isinstance(item, list):
                waiting += item
    return None
