"""A detector of red and green patches, for tests of everything around the methods."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from findling.core.detections import Detections
from findling.core.modelfile import StateDict
from findling.workflow.model.model import Model


@dataclass
class PatchDetector:
    """A patch scores its brightness, and has its top left quarter as a part."""

    classes: tuple = ("red", "green")
    threshold: float = 0.5
    tile: int = 200
    rescales: bool = False

    def detect(self, picture, threshold):
        boxes, scores, labels = [], [], []
        for channel, name in enumerate(self.classes):
            for rows, cols in ndimage.find_objects(ndimage.label(picture[..., channel])[0]):
                boxes.append([cols.start, rows.start, cols.stop, rows.stop])
                scores.append(picture[rows, cols, channel].max() / 255)
                labels.append(name)
        boxes = np.reshape(boxes, (-1, 4))
        parts = np.hstack([boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2])[:, None]
        found = Detections(boxes, scores, labels, parts).best_first()
        return found[found.scores >= threshold]

    def to_state_dict(self):
        return StateDict(vars(self), {})


def patch_model(*classes, **fields):
    return Model("patches", PatchDetector(classes or ("red", "green")), **fields)


def save_picture(path, *patches, size=(100, 80), **options):
    """A black picture with a patch for each (box, colour)."""
    image = Image.new("RGB", size)
    for box, colour in patches:
        image.paste(colour, box)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path
