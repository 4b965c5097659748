import html
import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from clocks import PATIENCE_SECONDS
from label_files import coco_file
from patches import patch_model, save_picture
from scripted import BlindSettings, Scripted, install, patch_set

from findling import FindlingError
from findling.cli.main import app
from findling.metrics.match_table import MatchTable
from findling.workflow.evaluation.evaluate import evaluate
from findling.workflow.evaluation.mistakes import Mistakes
from findling.workflow.report import charts

AWKWARD = ("<script>alert(1)</script>", '$\\frac$ "細胞" & {{ 7*7 }}')
LOSSES = [(step, 1 / step) for step in range(1, 301)]
PREFIX = "<img src=x onerror=alert(1)>'"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--allow-file-access-from-files", "--virtual-time-budget=20000", "--dump-dom"),
]

# Shows the pages in frames, and writes down what the browser made of each. Its virtual time waits
# for a picture's load event, but can run out during `decode()`, which is on another thread.
INSPECTOR = """<body><script>
onload = async () => {
  const decodes = src => new Promise(answer => Object.assign(new Image(), {
    onload: event => answer(event.target.naturalWidth > 0), onerror: () => answer(false), src,
  }));
  const pages = [...document.querySelectorAll("iframe")].map(async ({contentDocument: page}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const sources = all("[src], [href]").map(e => e.getAttribute("src") ?? e.getAttribute("href"));
    return {
      text: page.body.textContent.replace(/\\s+/g, " "),
      classes: all("#classes bdi").map(e => e.textContent),
      files: all("figcaption small").map(e => e.title),
      foreign: all("script, [onerror]").length + sources.filter(s => !/^data:/.test(s)).length,
      decoded: await Promise.all(sources.map(decodes)),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    };
  });
  document.body.textContent = JSON.stringify(await Promise.all(pages));
};
</script>"""


def run(*arguments):
    app(list(map(str, arguments)), result_action="return_value", exit_on_error=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    labels, model = patch_set(folder, 40, classes=AWKWARD, prefix=PREFIX), folder / "<b>model"
    long = "--budget", 1e5
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("os.environ", dict(os.environ))
        install(monkeypatch, plain=Scripted(losses=LOSSES), blind=Scripted(BlindSettings))
        run("train", labels, "--method", "plain", "-o", model, "--report", folder / "train.html")
        run("evaluate", model, labels, "--report", folder / "evaluate.html")
        run("compare", labels, *long, "--report", folder / "compare.html")
        few = patch_set(folder / "few", 1)
        run("train", few, "--method", "plain", "-o", model, "--report", folder / "few.html")
    return folder


@pytest.fixture(scope="module")
def pages(folder):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    names = "train", "evaluate", "compare", "few"
    frames = "".join(f'<iframe width="380" src="{name}.html"></iframe>' for name in names)
    (inspector := folder / "inspector.html").write_text(INSPECTOR + frames)
    flags = FLAGS + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, f"--user-data-dir={folder / 'profile'}", inspector.as_uri()]
    dump = subprocess.run(
        command, capture_output=True, check=True, timeout=PATIENCE_SECONDS
    ).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dump, re.S)[1]))
    return {name: SimpleNamespace(**page) for name, page in zip(names, seen, strict=True)}


@pytest.mark.parametrize("command", ["train", "evaluate", "compare"])
def test_a_page_stands_alone_fits_a_phone_and_keeps_names_as_text(pages, folder, command):
    page = pages[command]
    assert (page.foreign, page.overflow) == (0, 0)
    assert len(page.decoded) > 4
    assert all(page.decoded)
    assert page.classes == list(AWKWARD)
    assert {name[: len(PREFIX)] for name in page.files} == {PREFIX}
    assert str(folder) not in (folder / f"{command}.html").read_text(encoding="utf-8")


def test_the_count_chart_has_a_dot_for_each_pair_of_counts(monkeypatch):
    monkeypatch.setattr(charts, "_svg", lambda figure: figure)
    scores, pictures = np.float32([0.9, 0.9, 0.2, 0.9, 0.9]), np.array([0, 0, 0, 1, 2])
    objects = np.array([[5], [1], [1], [0]])
    table = MatchTable(scores, scores > 0, 0 * pictures, pictures, objects)
    [dots] = charts.found_against_true([charts.Curve(table, 0.5, "red")]).axes[0].collections
    assert dots.get_offsets().tolist() == [[1, 1], [5, 2]]
    assert dots.get_sizes()[0] > dots.get_sizes()[1]


def test_each_page_has_its_own_findings(pages):
    assert "Training of <b>model" in pages["train"].text
    assert "48 objects in 8 validation pictures" in pages["train"].text
    assert "Training loss" in pages["train"].text
    assert "trained on 40 of these pictures" in pages["evaluate"].text
    assert "the model counted too many" in pages["evaluate"].text
    assert "The winner: plain" in pages["compare"].text
    assert "Nothing was measured" in pages["few"].text


@pytest.mark.parametrize(
    ("model", "report", "message"),
    [("m", "labels.json", "End it in"), ("m.html", "m.html", "both")],
)
def test_a_report_replaces_nothing_else(folder, monkeypatch, model, report, message):
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(FindlingError, match=message):
        run("train", folder / "labels.json", "-o", folder / model, "--report", folder / report)


def test_every_mistake_gets_its_cause(tmp_path):
    def slot(number, width=8):
        return (
            10 * (number % 10),
            20 * (number // 10),
            10 * (number % 10) + width,
            20 * (number // 10) + 8,
        )

    red, green, faint, fair = (200, 0, 0), (0, 200, 0), (80, 0, 0), (150, 0, 0)
    colours = [red] * 4 + [green] * 10 + [red, faint, None, None, red, fair]
    labels = ["red"] * 4 + ["green"] * 10 + ["green", "red", "red", "red", None, None]
    colours, labels = [*colours, *[green] * 10, None], [*labels, *["green"] * 11]
    patches = [(slot(n), colour) for n, colour in enumerate(colours) if colour]
    save_picture(tmp_path / "a.png", *patches, (slot(16, width=2), fair))
    marks = [
        {"bbox": [*slot(number)[:2], 8, 8], "category_id": int(label == "green")}
        for number, label in enumerate(labels)
        if label
    ]
    categories = [{"id": 0, "name": "red"}, {"id": 1, "name": "green"}]
    data = coco_file(tmp_path / "labels.json", annotations=marks, categories=categories)
    mistakes = Mistakes(result := evaluate(patch_model(), data))

    def causes(listed):
        return [(int(m.box.edges[0] // 10 + m.box.edges[1] // 2), m.cause) for m in listed]

    assert causes(mistakes.misses) == [
        (14, "class"),
        (17, "nothing"),
        (30, "nothing"),
        (15, "score"),
        (16, "fit"),
    ]
    assert causes(mistakes.false_alarms) == [
        (14, "class"),
        (18, "nothing"),
        (16, "fit"),
        (19, "nothing"),
    ]
    excused = Mistakes(result, excused=mistakes.false_alarms[:1])
    assert causes(excused.misses) == causes(mistakes.misses[1:])
    assert causes(excused.false_alarms) == causes(mistakes.false_alarms[1:])
    assert mistakes.confusion == {
        ("red", "red"): 4,
        ("green", "green"): 20,
        ("green", "red"): 1,
        ("red", None): 3,
        ("green", None): 1,
        (None, "red"): 3,
    }
