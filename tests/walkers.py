"""Scenes of coloured boxes whose true tracks are known, and a flawed detector of them."""

import numpy as np
from clips import write_clip
from PIL import Image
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


PAIR = Tracks.join(
    [
        walk(1, range(40), (10, 10), (3, 0), label="red"),
        walk(2, range(10, 40), (150, 66), (-2, 0), label="green"),
    ]
)
"""Two targets for the detector of patches: one goes right, and one comes later and goes left."""


def ranked_list():
    """The pair, among thirty faint false alarms with the id 0 that never move."""
    rng = np.random.default_rng(0)
    places = rng.uniform(0, (140, 80), (30, 2))
    found = Tracks.join([PAIR, *(walk(0, range(40), place, (0, 0)) for place in places)])
    faint = 0.001 + rng.exponential(0.02, len(found))
    found.scores = np.where(found.ids > 0, rng.uniform(0.6, 0.95, len(found)), faint)
    return found


def pair_frames():
    black = np.zeros((120, 160, 3), np.uint8)
    return [paint(black, in_frame(PAIR, n), [(250, 0, 0), (0, 250, 0)]) for n in range(40)]


def write_pair(path, broken=False):
    """Without loss, since the detector of patches finds every speck."""

    def lossless(stream):
        stream.codec_context.pix_fmt = "rgb24"

    path.parent.mkdir(parents=True, exist_ok=True)
    write_clip(path, pair_frames(), "png", prepare=lossless, options={"movflags": "faststart"})
    if broken:
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path


def write_pair_frames(folder):
    folder.mkdir(parents=True)
    for number, pixels in enumerate(pair_frames(), 1):
        Image.fromarray(pixels).save(folder / f"f{number}.png")


def motchallenge(tracks):
    """The text of some tracks, with frames and pixels counted from 1."""
    rows = zip(tracks.frames, tracks.ids, tracks.boxes, tracks.scores, strict=True)
    return "".join(
        f"{frame + 1},{identity},{x1 + 1},{y1 + 1},{x2 - x1},{y2 - y1},{score},-1,-1,-1\n"
        for frame, identity, (x1, y1, x2, y2), score in rows
    )
