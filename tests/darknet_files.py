"""Small Darknet networks with random weights, and how far ours are from Darknet's own."""

import math
import re

import darknet_oracle
import numpy as np

from findling.neural.darknet.cfg import parse_cfg, read_cfg
from findling.neural.darknet.network import build, input_size

HEADER = np.array([0, 2, 0, 0, 0], "<i4").tobytes()


def cfg_text(brief):
    """A cfg from one line: `[net] width=8 ...`."""
    return re.sub(r"\s+(?=\[|\w+=)", "\n", brief.strip()) + "\n"


def conv(filters, size=3, options="pad=1 batch_normalize=1 activation=leaky"):
    return f" [convolutional] filters={filters} size={size} {options} "


def last(filters):
    return conv(filters, 1, "activation=linear")


def net(width=32, height=24):
    return f"[net] width={width} height={height} channels=3 "


POOL = " [maxpool] size=2 stride=2 "
REGION = last(16) + "[region] anchors=1.5,2,3,1.25 num=2 classes=3 softmax=1"
SMALL = net() + conv(8) + POOL + conv(8) + POOL + REGION


def network_of(cfg):
    sections = parse_cfg(read_cfg(cfg), cfg.name)
    return build(sections, input_size(sections[0]))


def write_network(folder, text, header=HEADER, name="net"):
    """Returns the cfg. The weights keep the spread of the values about the same in each layer."""
    cfg = folder / f"{name}.cfg"
    cfg.write_text(text if "\n" in text else cfg_text(text))
    random = np.random.default_rng(0)

    def around(middle, reach, count):
        return (random.random(count, np.float32) - 0.5) * (2 * reach) + middle

    with cfg.with_suffix(".weights").open("wb") as file:
        file.write(header)
        for block in network_of(cfg).blocks:
            inputs = block.shape[-1] if block.is_input else math.prod(block.shape[1:])
            parts = [around(0, math.sqrt(4.5 / inputs), math.prod(block.shape))]
            if block.normalised:
                parts += [around(middle, 0.3, block.biases) for middle in (1, 0, 1)]
            if block.kind == "convolutional":
                parts = parts[1:] + parts[:1]
            file.writelines(part.data for part in [around(0, 0.3, block.biases), *parts])
    return cfg


def photo(width=90, height=60):
    return np.random.default_rng(1).integers(0, 256, (height, width, 3), np.uint8)


def candidates(detector, picture):
    return detector.runner(detector.transform.prepare(picture))


def ask_darknet(process, cfg, detector, picture):
    habits = detector.transform.mode == "letterbox", detector.threshold, detector.nms_iou
    files = cfg, cfg.with_suffix(".weights")
    return process.submit(
        darknet_oracle.detect, *files, picture, len(detector.classes), *habits
    ).result()


def differences(detector, picture, answer):
    """The largest in any score, and in any box as a share of the input or of a larger box."""
    boxes, scores = candidates(detector, picture)
    their_boxes, their_scores = answer.candidates
    if (head := detector.runner.network.sections[-1]).kind == "region":  # Anchor by anchor.
        order = np.arange(len(boxes)).reshape(int(head.options["num"]), -1).T.ravel()
        their_boxes, their_scores = their_boxes[order], their_scores[order]
    reach = np.abs(their_boxes).max(axis=1, keepdims=True).clip(min=max(detector.transform.size))
    return np.abs(scores - their_scores).max(), (np.abs(boxes - their_boxes) / reach).max()
