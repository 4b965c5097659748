"""The settings that every model takes, whatever its method."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, field_validator

from findling.core.settings import Settings


def _listed(value: object) -> object:
    if isinstance(value, str):
        return value.strip("()[] ").replace(",", " ").split()
    return [value] if isinstance(value, int) else value


class ReadingSettings(Settings):
    """How pictures are read, in training and detection alike. `channels` count from 0."""

    channels: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(_listed)] = Field(
        (), min_length=1, max_length=3
    )

    @classmethod
    def split(cls, values: Mapping[str, object]) -> tuple[Self, dict[str, object]]:
        """This class's settings, checked, and the remaining values."""
        ours = {key: value for key, value in values.items() if key in cls.model_fields}
        return cls.parse(ours), {key: value for key, value in values.items() if key not in ours}


class SearchSettings(ReadingSettings):
    """The settings that `load` takes.

    Attributes:
        cascade: whether a DPM prunes its search. By default as the model file says.
        object_size: bounds the root of an object's area, in pixels.
        rescale: whether to bring pictures to the size of the training pictures.
    """

    cascade: bool | None = None
    rescale: bool | Literal["both"] | None = None
    object_size: Annotated[tuple[PositiveFloat, ...] | None, BeforeValidator(_listed)] = None

    @field_validator("object_size")
    @classmethod
    def _is_range(cls, sizes: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if sizes is not None and not (len(sizes) == 2 and sizes[0] < sizes[1]):
            raise ValueError("give MIN,MAX in pixels, the smaller first")
        return sizes
