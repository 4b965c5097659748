"""A trained or imported model: any detector, with what it takes to store and use it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from findling.arrays import Floats, Pixels
from findling.core import modelfile
from findling.core.arguments import PathLike, as_path
from findling.core.classes import ClassList, ClassSelection, Renaming, relabel_detections
from findling.core.detections import Detections, check_threshold
from findling.core.detector import Detector, HeatDetector
from findling.errors import FindlingError
from findling.media.pictures.loading import Picture, rereadable
from findling.media.pictures.reader import PictureReader
from findling.workflow.methods import find_method
from findling.workflow.model.calibration import Calibration
from findling.workflow.model.origin import Origin, as_png
from findling.workflow.model.verdict import Verdict
from findling.workflow.scaling.evidence import ScaleEvidence, ScaleProbe, log_choice
from findling.workflow.scaling.tiling import Tile, Tiling, merge
from findling.workflow.scaling.training_sizes import Range, Rescale, TrainingSizes, object_sizes


@dataclass(frozen=True, eq=False)
class Model:
    """A trained or imported detector, which `train` and `load` return. Threads may share it.

    Attributes:
        method: the method that it was trained with.
        settings: the settings that it was trained with.
        verdict: how well it did on validation pictures. An imported model has None.
        read: a function from a picture to the 8-bit RGB pixels that the model sees.
        detector: the method's own detector, whose scores are not calibrated.
        calibration: turns those scores into probabilities, and holds the threshold.
        trained_on: fingerprints of the training pictures, so that `evaluate` can spot them.
        training_sizes: the sizes that it was trained on. Without them, pictures are searched whole.
        object_size: the smallest and the largest size of the objects to find, in pixels.
        rescale: whether to bring pictures to the size of the training pictures. By default that
            is measured, for pictures of another size.
        class_names: after `select_classes`, the new name of each class that is kept.

    Examples:
        >>> model = findling.load("cells.findling")
        >>> model.classes
        ('cell',)
        >>> model.detect("photo.jpg").boxes.shape[1]
        4
    """

    method: str
    detector: Detector = field(repr=False)
    settings: dict[str, Any] = field(default_factory=dict)
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    calibration: Calibration | None = field(default=None, repr=False)
    verdict: Verdict | None = field(default=None, repr=False)
    read: PictureReader = field(default_factory=PictureReader, repr=False)
    training_sizes: TrainingSizes | None = field(default=None, repr=False)
    object_size: Range | None = field(default=None, repr=False)
    rescale: Rescale | None = field(default=None, repr=False)
    class_names: dict[str, str] | None = field(default=None, repr=False)
    _logged_scales: set[Rescale] = field(default_factory=set, init=False, repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes that it finds."""
        names = self.class_names
        return tuple(dict.fromkeys(names.values())) if names else self.detector.classes

    @property
    def threshold(self) -> float:
        """The score that a detection needs, unless another threshold is given."""
        return (self.calibration or self.detector).threshold

    def raw_threshold_of(self, name: str) -> float:
        """The threshold of a class on the scale of the `detector`, before calibration."""
        calibration = self.calibration
        return calibration.raw_threshold(self.threshold, name) if calibration else self.threshold

    def select_classes(self, classes: ClassList = None, rename: Renaming = None) -> Self:
        """A copy that reports only some classes, or gives them other names.

        Args:
            classes: the only classes to keep, by their old or new names.
            rename: new names for classes, as in `{"kitten": "cat"}`. `"*"` is all the others.

        Examples:
            >>> findling.load("person").select_classes(rename={"person": "walker"}).classes
            ('walker',)
        """
        return self.relabelled(ClassSelection.of(classes, rename).new_names(self.classes))

    def relabelled(self, new_names: Mapping[str, str]) -> Self:
        """A copy with only the classes that have a new name."""
        if all(new_names.get(name) == name for name in self.classes):
            return self
        present = self.class_names or {name: name for name in self.detector.classes}
        names = {own: new_names[name] for own, name in present.items() if name in new_names}
        if not names:
            raise FindlingError(
                f"The model finds {', '.join(self.classes)}, and none of that is kept. Choose "
                "other classes, or make the names agree with --rename."
            )
        return replace(self, class_names=names)

    def check_own_classes(self, purpose: str) -> None:
        """Refuse a model from `select_classes`, for work that is done on the detector itself."""
        if self.class_names:
            raise FindlingError(
                f"Cannot {purpose} a model whose classes were selected or renamed. Give the "
                "original, or train with --classes and --rename."
            )

    def summary(self) -> dict[str, Any]:
        """A description in plain values, which is what `findling info --json` prints."""
        searching = {
            "channels": self.read.channels or None,
            "object_size": self.object_size,
            "rescale": self.rescale,
        }
        return {
            "method": self.method,
            "classes": list(self.classes),
            "threshold": float(self.threshold),
            "calibrated": self.calibration is not None,
            "raw_thresholds": {
                name: float(self.raw_threshold_of(name))
                for name in self.class_names or self.classes
            },
            "trained_on": len(self.trained_on),
            "settings": self.settings | searching,
            "verdict": self.verdict and self.verdict.header(),
        }

    def detect(self, picture: Picture, threshold: float | None = None) -> Detections:
        """The objects in one picture, best first.

        Args:
            picture: a path, the bytes of a picture file, a file that is open for binary reading,
                a Pillow image, or an RGB or grey array.
            threshold: the lowest score to keep. The default is the model's own, and 0 gives the
                whole ranked list.

        Returns:
            Detections whose boxes are in pixels of the upright picture.

        Examples:
            >>> model = findling.load("cells.findling")
            >>> with open("photo.jpg", "rb") as file:
            ...     len(model.detect(file)) == len(model.detect("photo.jpg"))
            True
        """
        if isinstance(picture, list) and any(isinstance(one, str | os.PathLike) for one in picture):
            raise FindlingError("detect takes one picture. For a list, use findling.detect_each.")
        pixels = self.read(picture := rereadable(picture))
        origin = Origin.of(picture, self.read, (pixels.shape[1], pixels.shape[0]), self.classes)
        return origin.attach(self.search(pixels, threshold))

    def search(
        self, pixels: Pixels, threshold: float | None = None, rescale: Rescale | None = None
    ) -> Detections:
        """The objects in pixels that `read` has already made of a picture, best first.

        Args:
            pixels: 8-bit RGB, of shape (height, width, 3).
            threshold: as for `detect`.
            rescale: replaces the model's own setting, for this picture.
        """
        check_threshold(threshold)
        is_rgb = isinstance(pixels, np.ndarray) and pixels.shape[2:] == (3,)
        if not (is_rgb and pixels.size and pixels.dtype == np.uint8):
            raise FindlingError("search takes what model.read gives. For a picture, use detect.")
        threshold = self.threshold if threshold is None else threshold
        min_score = self._raw_threshold(threshold)
        if self.training_sizes is None:
            found = self.detector.detect(pixels, min_score)
        else:
            tilings = self._tilings(self.training_sizes, pixels, rescale)
            searches = [tiling.search(self.detector, pixels, min_score) for tiling in tilings]
            found = merge(searches) if len(searches) > 1 else searches[0]
        found = self._postprocess(found, threshold)
        return relabel_detections(found, self.class_names) if self.class_names else found

    def heat(self, picture: Picture, rescale: Rescale | None = None) -> Floats:
        """A heat map of each class, from a `heatmap` or `ism` model.

        Args:
            picture: as for `detect`.
            rescale: as for `search`.

        Returns:
            (classes, rows, cols) from 0 to 1, on a grid that covers the picture.
        """
        detector, pixels = self.heat_detector(), self.read(picture)
        if self.training_sizes is None:
            maps = detector.heat(pixels)
        else:
            tilings = self._tilings(self.training_sizes, pixels, rescale)
            maps = max(tilings, key=lambda tiling: tiling.zoom).heat(detector, pixels)
        if not self.class_names:
            return maps
        names = np.array([self.class_names.get(own, "") for own in self.detector.classes])
        return np.stack([maps[names == name].max(axis=0) for name in self.classes])

    def scale_evidence(self, pixels: Pixels) -> ScaleEvidence:
        """How well each scale suits a picture of an unfamiliar size, at the model's threshold."""
        training_sizes, min_score = self.training_sizes, self._raw_threshold(self.threshold)
        assert training_sizes

        def search(tiling: Tiling, tile: Tile) -> Detections:
            found, _ = tiling.search_tile(self.detector, pixels, min_score, tile)
            return self._postprocess(found, self.threshold)

        tilings = training_sizes.tilings(self.detector, pixels, self.object_size)
        probes = [training_sizes.for_probes(tiling, self.detector, pixels) for tiling in tilings]
        return ScaleProbe(pixels, training_sizes, search, self.threshold).evidence(probes)

    def _tilings(
        self, sizes: TrainingSizes, pixels: Pixels, rescale: Rescale | None
    ) -> list[Tiling]:
        rescale = self.rescale if rescale is None else rescale
        if rescale not in (None, True, False, "both"):
            raise FindlingError(f"rescale is {rescale!r}. Give True, False or 'both'.")
        tilings = sizes.tilings(self.detector, pixels, self.object_size, rescale)
        if len(tilings) == 1 or rescale is not None:
            return tilings
        choice = self.scale_evidence(pixels).choice
        log_choice(pixels.shape[1::-1], choice, self._logged_scales)
        return self._tilings(sizes, pixels, choice)

    def _raw_threshold(self, threshold: float) -> float:
        return self.calibration.raw_threshold(threshold) if self.calibration else threshold

    def _postprocess(self, found: Detections, threshold: float) -> Detections:
        """The detector's own detections, limited to the wanted sizes and calibrated."""
        if self.object_size:
            sizes, (smallest, largest) = object_sizes(found.boxes), self.object_size
            found = found[(smallest <= sizes) & (sizes <= largest)]
        return self.calibration.apply(found).at_least(threshold) if self.calibration else found

    def heat_detector(self) -> HeatDetector:
        """The detector, if it has heat maps. Otherwise this raises `FindlingError`."""
        if not isinstance(self.detector, HeatDetector):
            raise FindlingError(
                f"A {self.method} model has no heat maps. Train one with --method heatmap or ism."
            )
        return self.detector

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to one file, which `load` opens.

        Args:
            path: the file, such as `cells.findling`. An earlier model there is replaced.
            overwrite: whether to replace a file of any other kind too.
        """
        modelfile.write(as_path(path, "model file"), "model", self.to_state_dict(), overwrite)

    def to_state_dict(self) -> modelfile.StateDict:
        """The header and the arrays that its file holds."""
        contents = self.detector.to_state_dict()
        extras = {
            "calibration": self.calibration,
            "verdict": self.verdict,
            "read": self.read,
            "framing": self.training_sizes,
        }
        header = {
            "method": self.method,
            "classes": self.classes,
            "threshold": self.threshold,
            "settings": self.settings,
            "trained_on": sorted(self.trained_on),
            "object_size": self.object_size,
            "rescale": self.rescale,
            "detector": contents.header,
            **({"class_names": [*self.class_names.items()]} if self.class_names else {}),
            **{name: extra.header() for name, extra in extras.items() if extra is not None},
        }
        return modelfile.StateDict(json.loads(json.dumps(header)), contents.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets what a file would give it, without any locks or caches."""
        return restore_model, (self.to_state_dict(),)

    def __repr__(self) -> str:
        return f"<Model: {self.method} of {list(self.classes)}, threshold {self.threshold:.3g}>"

    def _repr_png_(self) -> bytes:
        from findling.workflow.model.visualise import draw_model

        return as_png(draw_model(self))


def restore_model(stored: modelfile.StateDict) -> Model:
    """The inverse of `Model.to_state_dict`."""
    header = stored.header
    contents = modelfile.StateDict(header["detector"], stored.arrays)
    return Model(
        header["method"],
        find_method(header["method"]).restore(contents),
        header["settings"],
        frozenset(header["trained_on"]),
        Calibration(**header["calibration"]) if "calibration" in header else None,
        Verdict.restore(header["verdict"]) if "verdict" in header else None,
        PictureReader.restore(header["read"]) if "read" in header else PictureReader(),
        TrainingSizes.restore(header["framing"]) if "framing" in header else None,
        tuple(header["object_size"]) if header.get("object_size") else None,
        header.get("rescale"),
        dict(header.get("class_names", ())) or None,
    )
