"""The reference says what the code does."""

import re
import runpy
from pkgutil import resolve_name

import manual
import pytest

import findling
from findling.workflow.methods import find_method, installed_methods

_NETWORK, _BACKBONE = "Every network", "Backbone"
# The sections of the page on settings that hold a method's, beside its own.
_INHERITED = {
    **dict.fromkeys(("finder", "ssd", "yolo1", "yolo2"), (_NETWORK, _BACKBONE)),
    "heatmap": (_NETWORK,),
    "udn": (_BACKBONE,),
}
# A class of settings, its section, and its column of defaults.
_OTHER_SETTINGS = [
    ("workflow.model.settings:SearchSettings", "Every model", "default"),
    ("neural.darknet.settings:DarknetSettings", "Darknet", "default"),
    ("tracking.single.settings:AutoSettings", "One target", "auto"),
    ("tracking.single.settings:CskSettings", "One target", "csk"),
    ("tracking.single.settings:KcfSettings", "One target", "kcf"),
    ("tracking.multi.settings:MultiSettings", "Many targets", "default"),
]


def test_the_page_of_commands_is_current():
    tool = runpy.run_path(str(manual.ROOT / "tools/write_command_reference.py"))
    written = tool["PAGE"].read_text(encoding="utf-8")
    assert written == tool["page"](), "Run: python tools/write_command_reference.py"


def check_settings(settings, sections, column="default"):
    tables = manual.tables("docs/reference/settings.md")
    rows = [row for section in sections for row in tables[section] if row[column] != "n/a"]
    stated = {row["setting"].strip("`"): row[column] for row in rows}
    assert stated.keys() == settings.model_fields.keys()
    for name, field in settings.model_fields.items():
        if isinstance(field.default, bool | str):
            assert stated[name] == str(field.default).lower(), name
        elif isinstance(field.default, int | float):
            assert float(stated[name]) == field.default, name


@pytest.mark.parametrize("method", installed_methods())
def test_every_setting_of_a_method_is_listed_with_its_default(method):
    settings = type(find_method(method).parse_settings({}))
    check_settings(settings, [method, *_INHERITED.get(method, ())])


@pytest.mark.parametrize(("settings", "section", "column"), _OTHER_SETTINGS)
def test_every_other_setting_is_listed_with_its_default(settings, section, column):
    check_settings(resolve_name(f"findling.{settings}"), [section], column)


def test_the_api_reference_shows_every_public_name_once():
    assert sorted(manual.api_entries()) == sorted(findling.__all__)


def test_the_variables_are_those_that_the_code_names():
    rows = manual.tables("docs/reference/environment.md")["Variables"]
    listed = {name for row in rows for name in manual.code_spans(row["variable"])}
    files = [*manual.ROOT.glob("src/**/*.py"), manual.ROOT / "tests/conftest.py"]
    code = "".join(file.read_text(encoding="utf-8") for file in files)
    assert set(re.findall(r'(?:environ|getenv)[.\w]*[(\[]"(\w+)"', code)) <= listed
    assert [name for name in listed if name not in code] == []


def test_the_modules_that_the_manual_names_exist():
    packages = "|".join(path.parent.name for path in manual.ROOT.glob("src/findling/*/__init__.py"))
    text = "".join((manual.ROOT / page).read_text(encoding="utf-8") for page in manual.PAGES)
    names = set(re.findall(rf"`((?:{packages})\.[\w.]+)`", text))
    assert names
    voc_settings = manual.tables("docs/voc-release5.md")["Settings"]
    not_ours = {name for row in voc_settings for name in manual.code_spans(row["voc_config"])}
    for name in names - not_ours - {"data.yaml"}:
        resolve_name(f"findling.{name}")


def test_examples_in_docstrings_are_under_the_heading_that_the_site_shows_as_code():
    files = manual.ROOT.glob("src/**/*.py")
    singular = [file.name for file in files if " Example:\n" in file.read_text(encoding="utf-8")]
    assert singular == [], "Write `Examples:`, or the site shows `>>>` as a quotation."
