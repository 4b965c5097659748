"""A Darknet network as a detector."""

from dataclasses import dataclass
from typing import Self

from findling.core.modelfile import Contents
from findling.neural.darknet.cfg import format_cfg, parse_cfg
from findling.neural.darknet.network import Network, build
from findling.neural.detector import NetworkDetector
from findling.neural.runner import Arrays, Runner


class DarknetRunner(Runner):
    def __init__(self, network: Network, arrays: Arrays) -> None:
        fed = {name: arrays[name] for block in network.blocks if block.fed for name in block.names}
        constants = {name: array for name, array in arrays.items() if name not in fed}
        super().__init__(network.graph, constants, fed)
        self.network = network

    def portable(self) -> Runner:
        plain = build(self.network.sections, self.network.size, winograd=False)
        return DarknetRunner(plain, self.arrays)


@dataclass(frozen=True, eq=False)
class DarknetDetector(NetworkDetector):
    """A model file keeps the cfg and the weights, and the graph is written anew on opening."""

    runner: DarknetRunner

    def contents(self) -> Contents:
        network = self.runner.network
        recipe = {"cfg": format_cfg(network.sections), "winograd": network.winograd}
        return Contents(self.header() | recipe, dict(self.runner.arrays))

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        header = dict(contents.header)
        sections = parse_cfg(header.pop("cfg"), "The model's cfg")
        network = build(sections, tuple(header["fitting"]["size"]), header.pop("winograd"))
        return cls.around(DarknetRunner(network, contents.arrays), header)
