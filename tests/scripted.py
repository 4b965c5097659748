"""Methods that learn nothing and take no time, and labelled patches for them to be validated on."""

import json
from dataclasses import dataclass, replace

import numpy as np
from patches import PatchDetector, save_picture

from findling.core.modelfile import StateDict
from findling.core.settings import Settings
from findling.training.context import TrainResult
from findling.workflow import methods


class ScriptedSettings(Settings):
    own_threshold: float = 0.3


class BlindSettings(ScriptedSettings):
    blind_to: int = 1


@dataclass
class StorableDetector(PatchDetector):
    blind_to: int | None = None

    def detect(self, picture, threshold):
        found = super().detect(picture, threshold)
        return (
            found if self.blind_to is None else found[found.labels != self.classes[self.blind_to]]
        )

    def to_state_dict(self):
        return StateDict(vars(self), {"weights": np.zeros(1000, np.float32)})


class Scripted:
    """`before` and `after` validation, it calls these with the context."""

    uses_cluster = uses_pytorch = False

    def __init__(self, settings=ScriptedSettings, before=None, after=None, losses=()):
        self.parse_settings, self.before, self.after = settings.parse, before, after
        self.contexts, self.losses = [], losses

    def train(self, data, settings, ctx):
        self.contexts.append(ctx)
        blind_to = getattr(settings, "blind_to", None)
        detector = StorableDetector(data.classes, settings.own_threshold, blind_to=blind_to)
        ctx.report("Pretending", 0.5)
        if self.before:
            self.before(ctx)
        validation = ctx.validation
        if not validation.done and not ctx.budget.stop_if_spent():
            validation = validation.run(detector)
            ctx.save(lambda: StateDict({}, {}), validation)
        if self.after:
            self.after(replace(ctx, validation=validation))
        return TrainResult(detector, validation, self.losses)

    def restore(self, contents):
        return StorableDetector(**contents.header)


def install(monkeypatch, **scripts):
    """Make these the only methods."""
    for name, script in scripts.items():
        monkeypatch.setitem(globals(), name, script)
    monkeypatch.setattr(methods, "_CORE", {name: f"scripted:{name}" for name in scripts})
    monkeypatch.setattr(methods, "has_deep_extra", lambda: False)


def patch_set(folder, pictures, seed=0, classes=("red", "green"), prefix=""):
    """Returns a COCO file. Labelled patches score about 0.75, and the others about 0.45."""
    random, images, annotations = np.random.default_rng(seed), [], []
    for key in range(pictures):
        patches = []
        for place, slot in enumerate(random.permutation(30)[:12].tolist()):
            x, y, kind, real = 4 + 16 * (slot % 6), 2 + 16 * (slot // 6), place % 2, place < 6
            brightness = np.clip(random.normal(0.75 if real else 0.45, 0.1), 0.05, 0.99)
            colour = tuple(int(255 * brightness) * (channel == kind) for channel in range(3))
            patches.append(((x, y, x + 10, y + 10), colour))
            if real:
                annotations.append({"image_id": key, "category_id": kind, "bbox": [x, y, 10, 10]})
        name = save_picture(folder / f"{prefix}{key}.png", *patches).name
        images.append({"id": key, "file_name": name, "width": 100, "height": 80})
    categories = [{"id": key, "name": name} for key, name in enumerate(classes)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (labels := folder / "labels.json").write_text(json.dumps(document))
    return labels
