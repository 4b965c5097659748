"""The styles in which detections are drawn. The command line imports this, so it stays light."""

from typing import Literal

Style = Literal["boxes", "dots", "outlines", "captions"]
