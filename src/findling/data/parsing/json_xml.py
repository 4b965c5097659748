"""JSON and XML files, read so that nothing in them runs or expands."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeAlias
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from findling.data.parsing.text import read_bytes, wrong_encoding
from findling.errors import FindlingError

JsonObject: TypeAlias = dict[str, Any]

_ROOT_TAG = re.compile(rb"<!--.*?(?:-->|\Z)|<(?:\w+:)?(\w+)", re.DOTALL)
# .NET declares UTF-16 in text that is then saved as UTF-8. Real UTF-16 would not match here.
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!(?i:utf-16))([\w.-]+)""")


@contextmanager
def parsing(path: Path, language: str, *errors: type[Exception]) -> Iterator[None]:
    """A context that turns a parser's errors into a message about the file."""
    expected: tuple[type[Exception], ...] = (ValueError, RecursionError, *errors)
    try:
        yield
    except expected as error:
        if any(isinstance(cause, UnicodeDecodeError) for cause in (error, error.__context__)):
            raise wrong_encoding(path) from error
        too_deep = isinstance(error, RecursionError)
        cause = "it is nested hundreds of levels deep" if too_deep else " ".join(str(error).split())
        raise FindlingError(
            f"{path} is not valid {language}: {cause}. Correct it, or export it again."
        ) from error


def parse_json(content: bytes, path: Path) -> Any:
    with parsing(path, "JSON"):
        return json.loads(content)


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path), path)


def has_key(start: bytes, *keys: str) -> bool:
    """Whether the start of a JSON file has any of these keys."""
    return bool(re.search(rf'"(?:{"|".join(keys)})"\s*:'.encode(), start))


def write_json_list(file: TextIO, records: Iterable[object]) -> None:
    """A record a line, each as soon as it comes."""
    file.write("[")
    for at, record in enumerate(records):
        file.write((",\n" if at else "\n") + json.dumps(record))
    file.write("\n]")


def root_tag(start: bytes) -> bytes:
    """The root's tag in the opening of an XML file, in lower case."""
    return next((match[1].lower() for match in _ROOT_TAG.finditer(start) if match[1]), b"")


def parse_xml(content: bytes, path: Path, *, declaration: bool = True) -> Element:
    """The tree, with its tags in lower case and free of namespaces.

    Args:
        declaration: whether to believe the encoding that the file declares.
    """
    # The parser itself knows no multi-byte encodings, so it gets text.
    declared = declaration and _DECLARED_ENCODING.match(content)
    encoding = declared[1].decode() if declared else json.detect_encoding(content).upper()
    try:
        text = content.decode(encoding).lstrip()
    except (LookupError, UnicodeError) as error:
        raise wrong_encoding(path, encoding) from error
    if "<!ENTITY" in text:
        raise FindlingError(
            f"{path} is not valid XML for labels: it defines entities. Remove its <!DOCTYPE>."
        )
    with parsing(path, "XML", ElementTree.ParseError):
        root = ElementTree.fromstring(text)
    tags = "".join({node.tag for node in root.iter()})
    for node in root.iter() if "}" in tags or not tags.islower() else ():
        node.tag = node.tag.rpartition("}")[2].lower()
    return root


def text_of(parent: Element, path: str) -> str:
    return parent.findtext(path, "").strip()


def element(tag: str, **attributes: object) -> Element:
    """An element with those attributes that are not None."""
    return Element(tag, {key: str(value) for key, value in attributes.items() if value is not None})


def add_child(parent: Element, tag: str, **attributes: object) -> Element:
    parent.append(child := element(tag, **attributes))
    return child


def add_texts(parent: Element, **children: object) -> Element:
    """Children that are None are left out."""
    for tag, value in children.items():
        if value is not None:
            SubElement(parent, tag).text = str(value)
    return parent


def xml_text(root: Element) -> str:
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"
