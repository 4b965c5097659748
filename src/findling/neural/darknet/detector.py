"""A Darknet network as a detector."""

from dataclasses import dataclass
from typing import Self

from findling.core.modelfile import StateDict
from findling.neural.darknet.cfg import format_cfg, parse_cfg
from findling.neural.darknet.network import build
from findling.neural.darknet.runner import DarknetRunner
from findling.neural.inference.detector import NetworkDetector


@dataclass(frozen=True, eq=False)
class DarknetDetector(NetworkDetector):
    """A model file keeps the cfg and the weights, and the graph is written anew on opening."""

    runner: DarknetRunner

    def to_state_dict(self) -> StateDict:
        runner = self.runner
        recipe = {"cfg": format_cfg(runner.network.sections), "winograd": runner.winograd}
        return StateDict(self.header() | recipe, dict(runner.arrays))

    @classmethod
    def restore(cls, contents: StateDict) -> Self:
        header = dict(contents.header)
        sections = parse_cfg(header.pop("cfg"), "The model's cfg")
        network = build(sections, tuple(header["fitting"]["size"]))
        return cls.around(DarknetRunner(network, contents.arrays, header.pop("winograd")), header)
