"""Against the steps of the Caltech benchmark, taken one box at a time on its own label files."""

import json
from dataclasses import asdict, dataclass

import numpy as np
import pytest
from label_files import BOX, coco_file, write
from patches import patch_model, save_picture

from findling import Detections, FindlingError, evaluate, read_dataset
from findling.cli.commands import evaluate as command
from findling.metrics.miss_rate import MissCurve
from findling.workflow.model.model import Model

WIDTH, HEIGHT, FRAMES = 320, 160, 60


@dataclass
class Recorded:
    """Gives each frame's rows of `x, y, w, h, score`, counted from 1. A frame's red is its key."""

    frames: list
    classes = ("person",)
    threshold = 0.5

    def detect(self, picture, threshold):
        rows = self.frames[picture[0, 0, 0]]
        boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]) - 1
        return Detections(boxes, rows[:, 4], ["person"] * len(rows))


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """A folder of bbGt files, each frame's people, and what was found in it."""
    folder, random, people, found = (
        tmp_path_factory.mktemp("street"),
        np.random.default_rng(0),
        [],
        [],
    )
    for frame in range(FRAMES):
        save_picture(folder / f"{frame}.png", ((0, 0, 1, 1), (frame, 0, 0)), size=(WIDTH, HEIGHT))
        rows, boxes = [], []
        for _ in range(frame % 5):
            w, h = random.integers(15, 45), random.choice([38, 49, 50, 70, 80, 90])
            x = random.choice([4, 5, WIDTH - 5 - w, WIDTH - 4 - w, *random.integers(9, 250, 6)])
            y = random.choice([4, 5, HEIGHT - 5 - h, HEIGHT - 4 - h, 20, 30, 40, 50])
            seen = (
                [x, y, w, round(h * random.uniform(0.4, 1))] if random.random() < 0.4 else [0] * 4
            )
            name = random.choice(["people", "person?", *["person"] * 8])
            rows.append((name, x, y, w, h, int(any(seen)), *seen, 0, 0))
            boxes += [random.normal([x, y, w, h], 4) for _ in range(random.integers(1, 3))]
        lines = (" ".join(map(str, row)) for row in rows)
        write(folder / f"{frame}.txt", "\n".join(["% bbGt version=3", *lines]))
        strays = random.uniform([1, 1, 10, 30], [250, 60, 40, 60], (2, 4))
        scores = np.append(random.random(len(boxes)) ** 0.3, random.random(2) ** 2)
        people.append(rows)
        found.append(np.column_stack([np.vstack([*boxes, strays]), scores]))
    return folder, people, found


def overlap(box, other, ignored):
    (x, y, w, h), (u, v, s, t) = box, other
    shared = max(min(x + w, u + s) - max(x, u), 0) * max(min(y + h, v + t) - max(y, v), 0)
    return shared / (w * h if ignored else w * h + s * t - shared)


def slim(x, y, w, h):
    return x + (w - 0.41 * h) / 2, y, 0.41 * h, h


def slow_miss_rate(people, found, subset):
    verdicts, total = [], 0
    for rows, answers in zip(people, found, strict=True):
        free, regions = [], []
        for name, x, y, w, h, _, *seen, _, _ in rows:
            inside = x >= 5 and y >= 5 and x + w <= WIDTH - 5 and y + h <= HEIGHT - 5
            usual = h >= 50 and inside and (not any(seen) or seen[2] * seen[3] / (w * h) >= 0.65)
            if name == "person" and (usual or not subset):
                free.append(slim(x, y, w, h) if subset else (x, y, w, h))
            else:
                regions.append((x, y, w, h))
        total += len(free)
        for *box, score in answers[np.argsort(-answers[:, 4])]:
            if subset and box[3] < 40:
                continue
            box = slim(*box) if subset else box
            best = max(free, key=lambda person: overlap(box, person, False), default=None)
            if best and overlap(box, best, False) >= 0.5:
                free.remove(best)
                verdicts.append((score, True))
            elif all(overlap(box, region, True) < 0.5 for region in regions):
                verdicts.append((score, False))
    right = np.array([right for _, right in sorted(verdicts, reverse=True)])
    false, hits = np.cumsum(~right) / FRAMES, np.cumsum(right)
    rates = [1 - hits[false <= limit].max(initial=0) / total for limit in np.logspace(-2, 0, 9)]
    return np.exp(np.log(rates).mean()), total


@pytest.mark.parametrize("metric", ["miss-rate", "caltech"])
def test_the_log_average_is_that_of_the_slow_steps(street, metric):
    folder, people, found = street
    result = evaluate(Model("recorded", Recorded(found)), folder, metric)
    expected, total = slow_miss_rate(people, found, subset=metric == "caltech")
    assert 0.1 < expected < 0.9
    assert result.miss_rate == pytest.approx(expected, abs=1e-9)
    assert (result.pictures, result.per_class["person"].objects) == (FRAMES, total)


def test_coco_keeps_what_is_hidden_and_other_formats_say_that_they_do_not(street, tmp_path, caplog):
    folder, _, found = street
    model, data = Model("recorded", Recorded(found)), read_dataset(folder)
    data.save(tmp_path / "all.json")
    again = read_dataset(tmp_path / "all.json", images=folder)
    assert evaluate(model, again, "caltech") == evaluate(model, data, "caltech")
    data.save(tmp_path / "all.csv")
    assert "Visible fractions left out" in caplog.text
    evaluate(model, read_dataset(tmp_path / "all.csv"), "caltech")
    assert "every object counts as visible" in caplog.text


def test_the_ends_of_the_curve():
    assert MissCurve((), (), ()).log_average() == 1
    assert MissCurve((0.9,), (0.0,), (0.0,)).log_average() == pytest.approx(0, abs=1e-9)
    assert MissCurve((0.9,), (0.1,), (0.5,)).log_average() == pytest.approx(0.5 ** (5 / 9))


def test_a_subset_with_nobody_in_it(tmp_path):
    save_picture(tmp_path / "a.png", (BOX, (40, 0, 0)))
    with pytest.raises(FindlingError, match="Use miss-rate"):
        evaluate(patch_model("cat"), coco_file(tmp_path / "labels.json"), "caltech")


def test_the_table_the_json_and_the_page(street, tmp_path, monkeypatch, capsys):
    folder, _, found = street
    model = Model("recorded", Recorded(found))
    result = evaluate(model, folder, "caltech")
    monkeypatch.setattr(command, "load_model", lambda *_: model)
    command.evaluate(tmp_path / "m", folder, metric="caltech", report=tmp_path / "page.html")
    assert f"person{result.miss_rate:9.1%}" in capsys.readouterr().out
    page = (tmp_path / "page.html").read_text()
    assert page.count(f"{result.miss_rate:.1%}") == 2
    assert "Miss rate against false positives" in page
    command.evaluate(tmp_path / "m", folder, metric="caltech", json=True)
    curve = json.loads(capsys.readouterr().out)["per_class"]["person"]["miss_curve"]
    assert {name: tuple(curve[name]) for name in curve} == asdict(
        result.per_class["person"].miss_curve
    )


@pytest.mark.parametrize("share", ["", "n/a"])
def test_a_visible_fraction_that_is_no_number_is_left_out(tmp_path, share):
    save_picture(tmp_path / "a.png")
    labels = json.loads((path := coco_file(tmp_path / "labels.json")).read_text())
    labels["annotations"][0]["vis_ratio"] = share
    write(path, json.dumps(labels))
    (sample,) = read_dataset(path)
    assert (len(sample.boxes), sample.visible) == (1, None)
