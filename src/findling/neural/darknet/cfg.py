"""A cfg file as a list of sections, each of which checks the options that are asked of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from findling.data.parsing.text import read_bytes
from findling.errors import FindlingError

_MAX_BYTES = 2**20
_MAX_SECTIONS = 2000
_MAX_NUMBER = 1e6
_ALIASES = {"network": "net", "conv": "convolutional", "conn": "connected", "max": "maxpool"}

# Options of a layer that steer only training, tracking, NMS or the use of a GPU.
_IGNORED = frozenset(
    """
    absolute angle assisted_excitation beta1 beta_nms bias_match burnin_update class_scale clip
    cls_normalizer coord_scale counters_per_class delta_normalizer dets_for_show dets_for_track
    dont_update dot dropblock dropblock_size dropblock_size_abs dropblock_size_rel embedding_layer
    exposure flip focal_loss forced grad_centr ignore_thresh iou_loss iou_normalizer iou_thresh
    iou_thresh_kind jitter label_smooth_eps learning_rate log map mask_scale max max_delta
    maxpool_zero_nonmax nms_kind noobject_scale obj_normalizer object_scale objectness_smooth
    onlyforward probability random rescore resize saturation shift show_details sim_thresh smooth
    stopbackward stream thresh track_ciou_norm track_history_size train_only_bn truth_thresh
    uc_normalizer wait_stream
    """.split()  # noqa: SIM905
)
# Options that are not supported, with the value at which they do nothing.
_SWITCHES = """
    antialiasing background bin_output binary cbn classfix coordconv dontload dontloadscales extra
    flatten flipped maxpool_depth reorg reverse rotate stretch stretch_sway sway xnor
    """
_NEUTRAL = {
    **dict.fromkeys(_SWITCHES.split(), "0"),
    **dict.fromkeys(("alpha", "beta", "dilation"), "1"),
    **dict.fromkeys(("share_index", "stride_x", "stride_y", "tree"), ""),
    "weights_type": "none",
}


@dataclass
class Section:
    """One `[kind]` of a cfg file. Its getters check values, and record which were read."""

    kind: str
    source: str
    line: int
    options: dict[str, str] = field(default_factory=dict)
    _read: set[str] = field(default_factory=set)

    def error(self, problem: str) -> FindlingError:
        return FindlingError(f"{self.source}, [{self.kind:.40}] at line {self.line}: {problem}")

    def unsupported(self, feature: str, known: Iterable[str] = ()) -> FindlingError:
        others = f" It supports {listing}." if (listing := ", ".join(sorted(known))) else ""
        return self.error(f"Findling lacks {feature}.{others} Run this network with Darknet.")

    def string(self, key: str, default: str | None = None) -> str:
        self._read.add(key)
        if (text := self.options.get(key, default)) is None:
            raise self.error(f"`{key}` is missing. Add it.")
        return text

    def numbers(self, key: str, default: float | None = None) -> list[float]:
        text = self.string(key, None if default is None else str(default))
        try:
            numbers = [float(item) for item in text.rstrip(",").split(",")]
        except ValueError:
            numbers = [math.nan]
        if not all(abs(number) <= _MAX_NUMBER for number in numbers):
            raise self.error(f"{key}={text:.60} must be numbers up to a million, between commas.")
        return numbers

    def number(self, key: str, default: float | None = None) -> float:
        first, *others = self.numbers(key, default)
        if others:
            raise self.error(f"{key}={self.options[key]:.60} must be one number, as in 1 or 1.05.")
        return first

    def integers(self, key: str, low: int, high: int, default: int | None = None) -> list[int]:
        return [self._integer(key, number, low, high) for number in self.numbers(key, default)]

    def integer(self, key: str, low: int, high: int, default: int | None = None) -> int:
        return self._integer(key, self.number(key, default), low, high)

    def flag(self, key: str) -> bool:
        return self.number(key, 0) != 0

    def refuse_other_options(self) -> None:
        """Raise for an option that was never read, since it might change the result."""
        for key, text in self.options.items():
            if key in self._read or key in _IGNORED or _NEUTRAL.get(key) == text:
                continue
            if key in _NEUTRAL:
                raise self.unsupported(f"{key}={text:.40}")
            raise self.error(
                f"the option {key:.40}={text:.40} is unknown here. Correct it, or delete it if it "
                "has no effect on detection."
            )

    def _integer(self, key: str, number: float, low: int, high: int) -> int:
        if not (number.is_integer() and low <= number <= high):
            raise self.error(f"`{key}` has {number:g}. Give a whole number, {low} to {high}.")
        return int(number)


def read_cfg(path: Path) -> str:
    raw = read_bytes(path, _MAX_BYTES + 1)
    if len(raw) > _MAX_BYTES:
        raise FindlingError(f"{path} is over the limit of 1 MiB for a cfg file. Check the path.")
    return raw.decode("utf-8-sig", "replace")  # Comments come in any encoding.


def parse_cfg(text: str, source: str) -> list[Section]:
    """The sections, `[net]` first. As in Darknet, the first of two equal keys counts."""
    sections: list[Section] = []
    for number, full_line in enumerate(text.encode().splitlines(), 1):
        line = full_line.decode().partition("#")[0].partition(";")[0].strip().lower()
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            kind = line[1:-1].strip()
            sections.append(Section(_ALIASES.get(kind, kind), source, number))
        elif equals and sections:
            sections[-1].options.setdefault(key.strip(), value.strip())
        elif line:
            raise FindlingError(
                f"{source}, line {number}: {line!r:.40} is neither a [section] nor a key=value "
                "within one. Correct it, and save the file as UTF-8."
            )
    if not sections or sections[0].kind != "net":
        raise FindlingError(f"{source} is not a Darknet cfg file, which starts with [net].")
    if len(sections) > _MAX_SECTIONS:
        raise FindlingError(f"{source} is over the limit of {_MAX_SECTIONS} layers.")
    return sections


def format_cfg(sections: Sequence[Section]) -> str:
    """The text of a cfg without its comments, which may hold private paths and names."""
    return "".join(
        f"[{section.kind}]\n" + "".join(f"{key}={text}\n" for key, text in section.options.items())
        for section in sections
    )
