"""The README and the pages of docs/, as a Markdown reader sees them."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
_DOCS = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md")}
PAGES = ["README.md", *sorted(_DOCS - {"docs/changelog.md"})]  # That only includes CHANGELOG.md.


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page):
    """The language and the text of each fenced block."""
    return [(token.info, token.content) for token in _tokens(page) if token.type == "fence"]


def headings(page, tags=("h1", "h2", "h3", "h4")):
    return [
        text.content
        for token, text in pairwise(_tokens(page))
        if token.type == "heading_open" and token.tag in tags
    ]


def anchors(page):
    """Those of its headings, as GitHub makes them."""
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings(page)}


def api_entries():
    """The names whose docstrings the site's API reference shows."""
    text = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    return re.findall(r"^::: findling\.(\w+)$", text, re.MULTILINE)


def links(page):
    """The targets of its links and pictures."""
    spans = (span for token in _tokens(page) for span in token.children or ())
    return [target for span in spans if (target := span.attrGet("href") or span.attrGet("src"))]


def tables(page):
    """By heading, the rows of its tables, each from the columns' titles to its cells."""
    found = {}
    for token, text in pairwise(_tokens(page)):
        if token.type == "heading_open":
            heading = text.content
        elif token.type == "table_open":
            titles = []
        elif token.type == "th_open":
            titles.append(text.content.strip("`"))
        elif token.type == "tr_open" and text.type == "td_open":
            found.setdefault(heading, []).append(row := {})
        elif token.type == "td_open":
            row[titles[len(row)]] = text.content
    return found


def code_spans(cell):
    return re.findall(r"`([^`]+)`", cell)
