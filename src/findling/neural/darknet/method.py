"""What `workflow` needs to reopen a saved Darknet network."""

from collections.abc import Mapping
from typing import NoReturn

from findling.errors import FindlingError
from findling.neural.darknet.detector import DarknetDetector

restore = DarknetDetector.restore


def parse_settings(values: Mapping[str, object]) -> NoReturn:
    raise FindlingError(
        "Findling runs Darknet's files, but does not train them. Use --method yolo2."
    )
