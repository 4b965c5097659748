"""The Implicit Shape Model's masks on Penn-Fudan, beside filled boxes.

python benchmarks/ism_masks.py PennFudanPed

Every third picture is a test picture, and the others train. A person counts if a detection above
the model's threshold has a box IoU of 0.5 with it. "Mean outline" stretches the mean training mask
over the same box, which shows how much the votes add.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
from measuring import print_table

import findling
from findling.core.boxes import iou


def main() -> None:
    data = findling.read_dataset(sys.argv[1])
    test = replace(data, samples=data.samples[::3])
    training = replace(data, samples=tuple(s for at, s in enumerate(data) if at % 3))
    model = findling.train(training, "ism")
    mean_mask = model.detector.class_models[0].mean_mask.astype(np.uint8)
    overlaps = defaultdict(list)
    for sample in test:
        found = model.detect(sample.path)
        for person, fits in enumerate(iou(sample.boxes, found.boxes)):
            if fits.max(initial=0) < 0.5:
                continue
            own, truth = found[int(fits.argmax())], sample.mask(person)
            filled = own.replace(masks=np.full_like(own.masks, 255))
            rivals = {
                "segmentation": own,
                "mean outline": own.replace(masks=mean_mask[None]),
                "filled box": filled,
                "filled true box": filled.replace(boxes=sample.boxes[person]),
            }
            for name, rival in rivals.items():
                mask = rival.mask(0, sample.width, sample.height)
                overlaps[name].append((mask & truth).sum() / (mask | truth).sum())
    counted = f"{len(overlaps['segmentation'])} of {sum(len(s.boxes) for s in test)}"
    means = [f"{np.mean(own):.3f}" for own in overlaps.values()]
    ap50 = f"{findling.evaluate(model, test).ap50:.3f}"
    print_table(["AP50", "people", *overlaps], [[ap50, counted, *means]])


if __name__ == "__main__":
    main()
