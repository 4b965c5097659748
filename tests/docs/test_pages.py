"""The manual's links resolve, its index is whole, and the methods' pages are alike."""

import posixpath
import re

import manual
import pytest

from findling.workflow.methods import installed_methods

MAX_LINES_A_METHOD = 65
_FIGURE = re.compile(r"\b\d+(?:\.\d+)?\b")


def destinations(page):
    """The file and the anchor of each link within the project."""
    for link in manual.links(page):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            path = posixpath.join(posixpath.dirname(page), file) if file else page
            yield posixpath.normpath(path), anchor


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in destinations(page)
        if not (manual.ROOT / file).is_file() or (anchor and anchor not in manual.anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {file for file, _ in destinations("docs/README.md")}
    assert set(manual.PAGES) - listed - {"README.md"} == {"docs/README.md"}


@pytest.mark.parametrize("method", [*installed_methods(), "trackers", "many-targets"])
def test_each_method_has_a_short_page_of_the_same_shape(method):
    page = f"docs/methods/{method}.md"
    assert page in {file for file, _ in destinations("docs/choosing.md")}
    titles = [title for title in manual.headings(page, ["h2"]) if title != "Against the paper"]
    assert titles == ["How it works", "Limits"]
    assert manual.blocks(page)
    assert {"docs/reference/settings.md", "docs/benchmarks.md"} <= dict(destinations(page)).keys()
    assert len((manual.ROOT / page).read_text(encoding="utf-8").splitlines()) <= MAX_LINES_A_METHOD


@pytest.mark.parametrize("page", ["docs/benchmarks.md", "docs/speed.md"])
def test_no_table_of_results_has_a_blank(page):
    rows = [row for table in manual.tables(page).values() for row in table]
    assert rows
    assert [row for row in rows if {"", "-"} & {*row, *row.values()}] == []


def test_the_headline_figures_are_those_of_the_benchmarks():
    rows = manual.tables("README.md")["Findling"]
    figures = {figure for row in rows for figure in _FIGURE.findall(" ".join([*row.values()][1:]))}
    published = (manual.ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert figures
    assert figures - set(_FIGURE.findall(published)) == set()
