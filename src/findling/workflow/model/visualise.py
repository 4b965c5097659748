"""Pictures of a model: what it has learned, and what it responds to in a picture."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from findling.arrays import Pixels
from findling.core import boxes as geometry
from findling.core.arguments import PathLike, optional_path
from findling.core.interleaving import interleave
from findling.core.logistic import logit
from findling.core.outputs import check_output
from findling.drawing.canvas import Colour, colour_of
from findling.drawing.cards import Card, card_sheet
from findling.errors import FindlingError
from findling.media.pictures.loading import Picture, rereadable
from findling.media.pictures.writing import DRAWING, save_picture
from findling.workflow.model.loading import ModelOrPath, as_model
from findling.workflow.model.model import Model
from findling.workflow.model.occlusion import Sensitivity, occlusion_sensitivity

_SIDE = 164
_MAX_CLASSES = 60
_MIN_OBJECTS, _MAX_OBJECTS = 6, 12
_CONTEXT = 1.4
_NINE_IN_TEN = 1.645  # Standard deviations to either side of the mean.
_SENSITIVE, _MAX_OPACITY = (255, 30, 0), 0.8
_MIN_FULL_DROP = 1.0  # In logits. Smaller drops stay pale, or noise would look like a finding.
_SCORE_RANGE = 0.01, 0.9999  # Beyond it, logits grow without meaning.


def draw_model(
    model: ModelOrPath,
    picture: Picture | None = None,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> Image.Image:
    """A picture of what a model has learned or, given a picture, of what it responds to there.

    Args:
        model: a `Model`, or anything that `load` opens.
        picture: anything that `Model.detect` takes. The best detections of each class are then
            drawn with the parts that their scores depend on.
        output: a file to save the drawing in, such as `model.png`.
        overwrite: whether to replace a file that is not an earlier drawing.

    Returns:
        A Pillow image.

    Examples:
        >>> findling.draw_model("cells.findling", "photo.jpg", "responses.png").mode
        'RGB'
    """
    picture = None if picture is None else rereadable(picture)
    if path := optional_path(output, "output"):
        inputs = [Path(one) for one in (model, picture) if isinstance(one, str | Path)]
        check_output(path, DRAWING, overwrite, inputs)
    model = as_model(model)
    if picture is not None:
        drawing = _draw_responses(model, model.read(picture))
    elif _has_pretrained_filters(model):
        drawing = _draw_classes(model)
    else:
        drawing = model.detector.visualise()
    if path:
        save_picture(drawing, path)
    return drawing


def _has_pretrained_filters(model: Model) -> bool:
    """Whether it is a network whose first layer is the same as that of every other."""
    from findling.neural.inference.detector import NetworkDetector

    is_trained_network = isinstance(model.detector, NetworkDetector) and bool(model.trained_on)
    return is_trained_network and not model.settings.get("fine_tune")


def _draw_classes(model: Model) -> Image.Image:
    """Each class's size in training, to one scale, and its threshold."""
    names = model.class_names or {name: name for name in model.classes}
    known = model.training_sizes.classes if model.training_sizes else {}
    sizes = {
        own: [usual * math.exp(step * _NINE_IN_TEN * spread) for step in (-1, 0, 1)]
        for own, (usual, spread) in known.items()
        if own in names
    }
    scale = (_SIDE - 1) / max((largest for *_, largest in sizes.values()), default=1)
    cards = []
    for own, name in [*names.items()][:_MAX_CLASSES]:
        image, lines = Image.new("RGB", (_SIDE, 0)), [name]
        if own in sizes:
            image = _squares([scale * size for size in sizes[own]], model.classes.index(name))
            lines.append("{1:.0f} px ({0:.0f} to {2:.0f})".format(*sizes[own]))
        cards.append(Card(image, [*lines, f"raw threshold {model.raw_threshold_of(own):.2f}"]))
    paragraphs = [
        f"Method: {model.method}. Training pictures: {len(model.trained_on)}. "
        f"Classes: {len(names)}{f', of which {len(cards)} are shown' * (len(cards) < len(names))}.",
        "A filled square has the area of the class's usual box in training. About nine boxes in "
        "ten lay between the two outlines." * bool(sizes),
        f"An object is reported at a score of {model.threshold:.2g}. The raw threshold is the "
        "network's own score at that point, before calibration.",
        "To see what the model responds to, add a picture: findling show MODEL PICTURE -o out.png",
    ]
    return card_sheet(paragraphs, cards)


def _squares(sides: list[float], class_id: int) -> Image.Image:
    """The smallest, the usual and the largest side, from one corner."""
    image = Image.new("RGB", (_SIDE, _SIDE), "white")
    smallest, usual, largest = ((0, _SIDE - 1 - round(side), side, _SIDE - 1) for side in sides)
    pen = ImageDraw.Draw(image)
    pen.rectangle(usual, colour_of(class_id))
    for square in (smallest, largest):
        pen.rectangle(square, outline="dimgrey")
    return image


def _draw_responses(model: Model, pixels: Pixels) -> Image.Image:
    """The best detection of each class, then the second best, each with its sensitivity."""
    found = model.search(pixels)
    if not len(found):
        raise FindlingError(
            "The model finds nothing in this picture, so there is no response to draw. "
            "Give a picture in which it finds its objects."
        )
    labels = found.labels.tolist()
    count = min(max(len(set(labels)), _MIN_OBJECTS), _MAX_OBJECTS)
    rows = interleave(range(len(found)), lambda row: [labels[row]])[:count]
    rows.sort(key=lambda row: model.classes.index(labels[row]))
    cards = [
        _response_card(pixels, one, colour_of(model.classes.index(one.label)))
        for one in occlusion_sensitivity(model, pixels, found[rows])
    ]
    paragraphs = [
        "Each part of an object was covered in turn. The redder a part, the more the score fell "
        "(occlusion sensitivity).",
        "Scores are measured on a crop around the object, so they may differ from those in the "
        "whole picture." * (not model.detector.rescales),
    ]
    return card_sheet(paragraphs, cards)


def _response_card(pixels: Pixels, measured: Sensitivity, colour: Colour) -> Card:
    """The object in its box, beside a grey copy that is red where the score depends on it."""
    label, box, score, occluded = measured
    length = math.ceil(_CONTEXT * geometry.sizes(box).max())
    left, top = np.rint(geometry.centres(box) - length / 2).astype(int).tolist()
    crop = Image.new("RGB", (length, length), "white")
    visible = pixels[max(top, 0) : top + length, max(left, 0) : left + length]
    crop.paste(Image.fromarray(visible), (max(-left, 0), max(-top, 0)))
    crop = crop.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    x1, y1, x2, y2 = np.rint((box - [left, top] * 2) * _SIDE / length).astype(int).tolist()

    # In logits, since the probability of a confident detection hardly moves.
    before, after = (logit(np.clip(scores, *_SCORE_RANGE)) for scores in (score, occluded))
    drops = (before - after).clip(min=0)
    opacity = 255 * _MAX_OPACITY * drops / max(drops.max(), _MIN_FULL_DROP)
    cover = Image.fromarray(opacity.astype(np.uint8))
    cover = cover.resize((max(x2 - x1, 1), max(y2 - y1, 1)), Image.Resampling.BICUBIC)
    grey = crop.convert("L").convert("RGB")
    grey.paste(_SENSITIVE, (x1, y1), cover)
    ImageDraw.Draw(crop).rectangle((x1, y1, x2, y2), outline=colour)

    image = Image.new("RGB", (2 * _SIDE + 2, _SIDE), "white")
    image.paste(crop)
    image.paste(grey, (_SIDE + 2, 0))
    return Card(
        image, [label, f"score {score:.2f}, and at worst {occluded.min():.2f} when covered"]
    )
