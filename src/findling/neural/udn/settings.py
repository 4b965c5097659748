"""What a user may set for `udn`. `None` leaves a value to the data, or to the preset."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from findling.core.settings import Settings
from findling.neural.settings import BackboneSettings, ScheduleSettings


class _RescoringSettings(Settings):
    """The settings that only `udn` has.

    Attributes:
        preset: `paper` is the published network, trained in stages.
        proposer: a model to take proposals from, instead of training a DPM.
        proposals: how many a training picture should give, besides those on its objects.
        deformation: whether parts may leave their anchors.
        visibility: whether to reason about hidden parts. If not, their scores are summed.
        occlusion: the fraction of the training windows that are partly covered.
        trust: the weight of the proposal's logit, beside the network's.
    """

    preset: Literal["default", "paper"] = "default"
    proposer: Path | None = None
    proposals: int = Field(16, ge=1, le=2000)
    deformation: bool = True
    visibility: bool = True
    occlusion: float | None = Field(None, ge=0, le=1)
    trust: float | None = Field(None, ge=0, le=10)


class _WindowScheduleSettings(ScheduleSettings):
    mirror: bool | None = None


class UdnSettings(BackboneSettings, _WindowScheduleSettings, _RescoringSettings):
    """All settings of `udn`, in the order that checkpoints store them."""

    def ignored(self) -> dict[str, str]:
        if self.preset != "paper":
            return super().ignored()
        given = [name for name in ("backbone", "fine_tune") if getattr(self, name)]
        return dict.fromkeys(given, "with preset=paper, udn has no backbone")
