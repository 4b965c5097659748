"""Running a Darknet network, whose weights are too many to hand to the runtime at once."""

from collections.abc import Mapping
from typing import Any

from findling.arrays import Floats
from findling.neural.darknet.network import Network, build
from findling.neural.darknet.onnx_builder import Piece
from findling.neural.darknet.winograd import matrix_names, transform_filters
from findling.neural.inference.session import INPUT, Arrays, Forward, Runner, open_session


class DarknetRunner(Runner):
    """It opens the network piece by piece, so that few weights are ever in memory twice."""

    def __init__(self, network: Network, arrays: Arrays, winograd: bool) -> None:
        super().__init__(network.graph.serialise())
        self.network, self.arrays, self.winograd = network, arrays, winograd

    def _open(self, threads: int) -> Forward:
        network = build(self.network.sections, self.network.size, self.winograd)
        arrays = self.arrays
        # The last pieces are the largest. Their spare copies go before the rest takes its room.
        sessions = [
            open_session(piece.graph, threads, _weights_of(piece, arrays, network.tiles))
            for piece in reversed(network.graph.pieces())
        ][::-1]
        return lambda pixels: _run_in_turn(sessions, {INPUT: pixels, **arrays})


def _weights_of(piece: Piece, arrays: Arrays, tiles: Mapping[str, int]) -> Arrays:
    weights = {name: array for name, array in arrays.items() if name in piece.weights}
    for layer, tile in tiles.items():
        if piece.weights.issuperset(names := matrix_names(layer, tile)):
            weights |= zip(names, transform_filters(arrays[layer], tile), strict=True)
    return weights


def _run_in_turn(sessions: list[Any], values: dict[str, Floats]) -> list[Floats]:
    for session in sessions:
        results = session.run(None, {each.name: values[each.name] for each in session.get_inputs()})
        values |= zip((each.name for each in session.get_outputs()), results, strict=True)
    return [values["boxes"], values["scores"]]
