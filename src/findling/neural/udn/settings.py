"""What a user may set for `udn`. `None` leaves a value to the data, or to the preset."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_serializer

from findling.core.settings import Settings
from findling.neural.settings import BackboneSettings


class UdnSettings(Settings):
    """The settings of training. Those without a note are as for the other networks.

    Attributes:
        preset: `paper` is the published network, trained in stages.
        proposer: a model to take proposals from, instead of training a DPM.
        proposals: how many a training picture should give, besides those on its objects.
        deformation: whether parts may leave their anchors.
        visibility: whether to reason about hidden parts. If not, their scores are summed.
        occlusion: the share of the training windows that are partly covered.
        trust: the weight of the proposal's logit, beside the network's.
    """

    preset: Literal["default", "paper"] = "default"
    proposer: Path | None = None
    proposals: int = Field(16, ge=1, le=2000)
    deformation: bool = True
    visibility: bool = True
    occlusion: float | None = Field(None, ge=0, le=1)
    trust: float | None = Field(None, ge=0, le=10)
    steps: int | None = Field(None, ge=1)
    batch: int | None = Field(None, ge=1, le=1024)
    rate: float | None = Field(None, gt=0)
    mirror: bool | None = None
    backbone: str | None = Field(None, min_length=1)
    fine_tune: bool = False

    @property
    def of_backbone(self) -> BackboneSettings:
        given = self.model_fields_set & {"backbone", "fine_tune"}
        return BackboneSettings.parse({name: getattr(self, name) for name in given})

    def ignored(self) -> dict[str, str]:
        if self.preset != "paper":
            return self.of_backbone.ignored()
        given = [name for name in ("backbone", "fine_tune") if getattr(self, name)]
        return dict.fromkeys(given, "with preset=paper, udn has no backbone")

    def as_used(self) -> dict[str, Any]:
        return super().as_used() | {"fine_tune": not self.of_backbone.is_frozen}

    @field_serializer("backbone", "proposer")
    def _name_alone(self, path: str | Path | None) -> str | None:
        """A model file holds no paths."""
        return None if path is None else Path(path).name
