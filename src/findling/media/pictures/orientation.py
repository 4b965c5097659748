"""The eight EXIF orientations, which say how to rotate or flip a stored picture upright."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from findling.arrays import Doubles

EXIF_TAG = 274


class Orientation(NamedTuple):
    """The steps from stored to upright, in the order in which they are taken."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @staticmethod
    def from_exif(value: object) -> "Orientation":
        """The orientation for a tag's value. A missing or invalid one means upright."""
        return Orientation(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    def upright_size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.transpose else (width, height)

    def upright_pixels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if self.transpose:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]

    def upright_boxes(self, boxes: Doubles, width: int, height: int) -> Doubles:
        """Boxes on the stored pixels, as boxes on the upright picture of that size."""
        turned = boxes[:, [1, 0, 3, 2]] if self.transpose else boxes.copy()
        if self.flip_x:
            turned[:, [0, 2]] = width - turned[:, [2, 0]]
        if self.flip_y:
            turned[:, [1, 3]] = height - turned[:, [3, 1]]
        return turned
