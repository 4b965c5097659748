"""Scenes of coloured boxes whose true tracks are known, and a flawed detector of them."""

import numpy as np
from scipy import ndimage

from findling import Detections, Tracks

FPS = 25
COLOURS = [(220, 40, 40), (40, 200, 60), (60, 70, 230), (230, 220, 50), (200, 60, 210)]


def walk(identity, frames, start, speed, size=(20, 40), label="object"):
    """A target whose top left corner would be at `start` in frame 0, moving `speed` a frame."""
    frames = np.array(frames)
    corners = np.add(start, np.outer(frames, speed))
    return Tracks(np.hstack([corners, corners + size]), frames, identity, label)


def ground(width=320, height=240, seed=0):
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), 2)
    return np.repeat((120 + 150 * grain).clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)


def paint(background, tracks, colours=COLOURS):
    """Each box in its id's colour, with a dark belt for a correlation tracker to hold on to."""
    pixels = background.copy()
    for identity, box in zip(tracks.ids, tracks.boxes.round().clip(min=0).astype(int), strict=True):
        patch = pixels[box[1] : box[3], box[0] : box[2]]
        patch[:] = colours[(identity - 1) % len(colours)]
        patch[len(patch) // 3 : len(patch) // 2] //= 4
    return pixels


def in_frame(tracks, frame):
    return tracks[tracks.frames == frame]


def detect(tracks, rng=None, jitter=0.0, missed=0.0):
    """Detections of one frame's true boxes, moved by `jitter` pixels and some left out."""
    rng = rng or np.random.default_rng(0)
    seen = tracks[rng.random(len(tracks)) >= missed]
    boxes = seen.boxes + rng.normal(0, jitter, seen.boxes.shape)
    return Detections(boxes, np.full(len(seen), 0.95), seen.labels)
