"""Two-dimensional transforms of small real feature maps, and products of their spectra.

SciPy needs several times as long at these sizes, which would be most of a tracker's step.

A map is (rows, cols, channels). Its spectrum is (2, cols, channels, bins): real and imaginary
part, frequency across, channel, and the `rows // 2 + 1` frequencies down, padded with zeros to
whole vectors.
"""

import math
from functools import cache
from typing import TypeAlias

import numpy as np

from findling.arrays import Floats
from findling.runtime.kernels.jit import inline, kernel, subroutine
from findling.runtime.kernels.simd import (
    LANES,
    Vector,
    broadcast,
    full,
    load,
    store,
    transpose,
    whole_vectors,
)

Complex: TypeAlias = tuple[Vector, Vector]
Parts: TypeAlias = tuple[Floats, Floats]
"""The real and the imaginary parts of many numbers."""

SIDES = [side for side in range(1, 513) if 30**9 % side == 0]
"""The numbers of rows and of columns that can be transformed: products of 2, 3 and 5."""

_SIN_THIRD = math.sin(math.tau / 3)
_COS_FIFTH, _SIN_FIFTH = math.cos(math.tau / 5), math.sin(math.tau / 5)
_COS_TWO_FIFTHS, _SIN_TWO_FIFTHS = math.cos(2 * math.tau / 5), math.sin(2 * math.tau / 5)


def nearest_side(wanted: float) -> int:
    return min(SIDES, key=lambda side: abs(math.log(side / wanted)))


def forward(features: Floats) -> Floats:
    rows, cols, _ = features.shape
    return _forward(features, _roots(rows), _roots(cols))


def inverse(spectrum: Floats, rows: int) -> Floats:
    return _inverse(spectrum, _roots(rows), _roots(spectrum.shape[1]))


@kernel
def correlate(template: Floats, sample: Floats) -> Floats:
    """The spectrum of the cross-correlation of two maps, summed over their channels."""
    _, cols, channels, bins = sample.shape
    product = np.empty((2, cols, 1, bins), np.float32)
    half = sample.size // 2
    for col in range(cols):
        for first in range(0, bins, LANES):
            real = imag = full(0.0)
            for channel in range(channels):
                at = (col * channels + channel) * bins + first
                a, b = load(template, at), load(template, half + at)
                c, d = load(sample, at), load(sample, half + at)
                real, imag = real + (a * c + b * d), imag + (a * d - b * c)
            store(product, col * bins + first, real)
            store(product, (cols + col) * bins + first, imag)
    return product


@cache
def _roots(count: int) -> Floats:
    """(count, 2) roots of unity, clockwise."""
    angles = -math.tau * np.arange(count) / count
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


@kernel
def _forward(features: Floats, row_roots: Floats, col_roots: Floats) -> Floats:
    rows, cols, channels = features.shape
    width, bins = cols * channels, whole_vectors(rows // 2 + 1)
    batch, here, there = _workspace(width, bins)

    # One complex transform serves two real columns: one from each half of the map.
    lines = features.reshape(rows, width)
    for part in range(2):
        for row in range(rows):
            _fill(here[part][row * batch : (row + 1) * batch], lines[row, part * batch :])
    here, there = _transform(here, there, row_roots, batch)
    for row in range(bins):
        for x in range(0, batch, LANES):
            left = right = full(0.0), full(0.0)
            if row <= rows // 2:
                a, b = _get(here, row * batch + x)
                c, d = _get(here, -row % rows * batch + x)
                left, right = ((a + c) * 0.5, (b - d) * 0.5), ((b + d) * 0.5, (c - a) * 0.5)
            _put(there, 2 * row * batch + x, left)
            _put(there, (2 * row + 1) * batch + x, right)

    for part in range(2):
        transpose(there[part].reshape(bins, 2 * batch), here[part])
    here, there = _transform(here, there, col_roots, channels * bins)
    spectrum = np.empty((2, width * bins), np.float32)
    for part in range(2):
        _fill(spectrum[part], here[part])
    return spectrum.reshape(2, cols, channels, bins)


@kernel
def _inverse(spectrum: Floats, row_roots: Floats, col_roots: Floats) -> Floats:
    """`_forward` backwards. Swapping the real and imaginary parts inverts a transform."""
    _, cols, channels, bins = spectrum.shape
    rows, width = len(row_roots), cols * channels
    batch, here, there = _workspace(width, bins)

    for part in range(2):
        _fill(here[1 - part], spectrum[part].reshape(width * bins))
        _fill(there[part][width * bins :], here[0][:0])
    here, there = _transform(here, there, col_roots, channels * bins)
    for part in range(2):
        transpose(here[1 - part].reshape(2 * batch, bins), there[part])

    gain = 1 / (rows * cols)
    for row in range(rows // 2 + 1):
        for x in range(0, batch, LANES):
            a, b = _get(there, 2 * row * batch + x)
            c, d = _get(there, (2 * row + 1) * batch + x)
            _put(here, row * batch + x, ((b + c) * gain, (a - d) * gain))
            _put(here, -row % rows * batch + x, ((c - b) * gain, (a + d) * gain))
    here, there = _transform(here, there, row_roots, batch)
    lines = np.empty((rows, width), np.float32)
    for part in range(2):
        for row in range(rows):
            _fill(lines[row, part * batch : (part + 1) * batch], here[1 - part][row * batch :])
    return lines.reshape(rows, cols, channels)


@subroutine
def _workspace(width: int, bins: int) -> tuple[int, Parts, Parts]:
    """Half of `width` in whole vectors, and two buffers for the transforms to alternate between."""
    batch = whole_vectors((width + 1) // 2)
    buffers = np.empty((4, 2 * batch * bins), np.float32)
    return batch, (buffers[0], buffers[1]), (buffers[2], buffers[3])


@subroutine
def _fill(target: Floats, source: Floats) -> None:
    """Copy as much as fits, then zeros."""
    count = min(len(target), len(source))
    for at in range(count):
        target[at] = source[at]
    for at in range(count, len(target)):
        target[np.uintp(at)] = 0


@subroutine
def _transform(here: Parts, there: Parts, roots: Floats, batch: int) -> tuple[Parts, Parts]:
    """Stockham's FFT down the columns of (length, batch) numbers: the result, then the spare."""
    length, done = len(roots), 1
    while done < length:
        rest = length // done
        radix = 4 if rest % 4 == 0 else 2 if rest % 2 == 0 else 3 if rest % 3 == 0 else 5
        run, reach = done * batch, length // radix * batch
        for group in range(rest // radix):
            for x in range(0, run, LANES):
                at, to, turn = group * run + x, group * radix * run + x, group * done
                if radix == 4:
                    _scatter(_four_point(here, at, reach), there, to, run, roots, turn)
                elif radix == 2:
                    _scatter(_two_point(here, at, reach), there, to, run, roots, turn)
                elif radix == 3:
                    _scatter(_three_point(here, at, reach), there, to, run, roots, turn)
                else:
                    _scatter(_five_point(here, at, reach), there, to, run, roots, turn)
        here, there, done = there, here, done * radix
    return here, there


@inline
def _scatter(
    values: tuple[Complex, ...], target: Parts, at: int, step: int, roots: Floats, turn: int
) -> None:
    """Store a butterfly's outputs, each multiplied by its twiddle factor."""
    _put(target, at, values[0])
    for k in range(1, len(values)):
        real, imag = values[k]
        cos, sin = broadcast(roots, 2 * k * turn), broadcast(roots, 2 * k * turn + 1)
        _put(target, at + k * step, (real * cos - imag * sin, real * sin + imag * cos))


@inline
def _two_point(source: Parts, at: int, step: int) -> tuple[Complex, Complex]:
    return _plus_minus(_get(source, at), _get(source, at + step))


@inline
def _three_point(source: Parts, at: int, step: int) -> tuple[Complex, ...]:
    first = _get(source, at)
    even, odd = _two_point(source, at + step, step)
    one, two = _plus_minus(_add(first, even, -0.5), _clockwise(odd, _SIN_THIRD))
    return _add(first, even, 1.0), one, two


@inline
def _four_point(source: Parts, at: int, step: int) -> tuple[Complex, ...]:
    a, b = _two_point(source, at, 2 * step)
    c, d = _two_point(source, at + step, 2 * step)
    zero, two = _plus_minus(a, c)
    one, three = _plus_minus(b, _clockwise(d, 1.0))
    return zero, one, two, three


@inline
def _five_point(source: Parts, at: int, step: int) -> tuple[Complex, ...]:
    first = _get(source, at)
    a, b = _two_point(source, at + step, 3 * step)
    c, d = _two_point(source, at + 2 * step, step)
    one, four = _plus_minus(
        _add(_add(first, a, _COS_FIFTH), c, _COS_TWO_FIFTHS),
        _add(_clockwise(b, _SIN_FIFTH), _clockwise(d, _SIN_TWO_FIFTHS), 1.0),
    )
    two, three = _plus_minus(
        _add(_add(first, a, _COS_TWO_FIFTHS), c, _COS_FIFTH),
        _add(_clockwise(b, _SIN_TWO_FIFTHS), _clockwise(d, _SIN_FIFTH), -1.0),
    )
    return _add(_add(first, a, 1.0), c, 1.0), one, two, three, four


@inline
def _get(source: Parts, at: int) -> Complex:
    return load(source[0], at), load(source[1], at)


@inline
def _put(target: Parts, at: int, value: Complex) -> None:
    store(target[0], at, value[0])
    store(target[1], at, value[1])


@inline
def _add(a: Complex, b: Complex, times: float) -> Complex:
    return a[0] + b[0] * times, a[1] + b[1] * times


@inline
def _plus_minus(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return _add(a, b, 1.0), _add(a, b, -1.0)


@inline
def _clockwise(a: Complex, times: float) -> Complex:
    """`a` times `-i * times`."""
    return a[1] * times, a[0] * -times
