"""The detections of an imagined model in imagined pictures, with errors that a test chooses."""

from pathlib import Path

import numpy as np
from patches import patch_model

from findling import Dataset, Detections, Sample
from findling.core.logistic import logistic
from findling.workflow.evaluation.evaluate import evaluate_detections

CLASSES = ("red", "green")
_CORNERS = 70.0 * np.argwhere(np.ones((8, 8)))


def simulate(pictures, objects=12, sizes=(40, 60), skill=lambda size: 3, clutter=-3, seed=0):
    """Labels and detections. `skill` and `clutter` give mean logits of objects and of others."""
    random, samples, detections = np.random.default_rng(seed), [], []
    for _ in range(pictures):
        corners, sides = (
            random.permutation(_CORNERS)[: 2 * objects],
            random.uniform(*sizes, 2 * objects),
        )
        boxes, labels = (
            np.hstack([corners, corners + sides[:, None]]),
            random.choice(CLASSES, 2 * objects),
        )
        logits = random.normal([*map(skill, sides[:objects]), *[clutter] * objects])
        flags = np.zeros(objects, bool)
        samples.append(Sample(Path(), 640, 640, boxes[:objects], labels[:objects], flags, flags))
        detections.append(Detections(boxes, logistic(logits), labels).best_first())
    return samples, detections


def spoil(sample, kind):
    """The sample with one mistake in its labels, and the box that the mistake is about."""
    boxes, labels, box = sample.boxes.copy(), sample.labels.astype("U5"), sample.boxes[0]
    if kind == "dropped":
        boxes, labels = boxes[1:], labels[1:]
    elif kind == "wrong class":
        labels[0] = CLASSES[labels[0] == CLASSES[0]]
    elif kind == "shifted":
        boxes[0, ::2] += 0.45 * (box[2] - box[0])
    else:
        box = np.array([590.0, 590, 640, 640])
        boxes, labels = np.vstack([boxes, box]), np.append(labels, labels[0])
    flags = np.zeros(len(boxes), bool)
    return Sample(sample.path, 640, 640, boxes, labels, flags, flags), box


def evaluated(samples, detections):
    return evaluate_detections(
        patch_model(), Dataset(tuple(samples), CLASSES), detections, "voc", 0
    )
