"""Rebuilding the person model that comes with Findling.

python tools/build_person_model.py INRIA_LABELS src/findling/models/person.findling
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import findling
from findling.media.pictures.raster import MAX_PIXELS

LONGEST = 1600.0  # Pixels. With room for people so tall, a photo of 24 megapixels is not cut up.


def for_any_picture(model: findling.Model) -> findling.Model:
    """People come in all sizes, so no picture is taken for a finer copy of a training picture."""
    assert model.training_sizes is not None
    training_sizes = replace(
        model.training_sizes, pictures=(1.0, math.sqrt(MAX_PIXELS)), longest=LONGEST
    )
    return replace(model, training_sizes=training_sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="of the training half of INRIA Person")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    for_any_picture(findling.train(options.labels, "dpm")).save(options.output)


if __name__ == "__main__":
    main()
