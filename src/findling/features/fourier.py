"""The 16-point Fourier transform, of one signal in each vector lane.

A complex value is a vector of real parts followed by a vector of imaginary parts.
"""

import math
from typing import TypeAlias

from findling.arrays import Floats
from findling.runtime.kernels.jit import inline, subroutine
from findling.runtime.kernels.simd import LANES, Vector, load, store

POINTS = 16
COMPLEX = 2 * LANES
"""The floats in one complex value."""

Complex: TypeAlias = tuple[Vector, Vector]
Four: TypeAlias = tuple[Complex, Complex, Complex, Complex]

_COS = tuple(math.cos(2 * math.pi * step / POINTS) for step in range(POINTS))
_SIN = tuple(math.sin(2 * math.pi * step / POINTS) for step in range(POINTS))


@subroutine
def fft16(source: Floats, at: int, step: int, target: Floats, to: int, target_step: int) -> None:
    """Transform the values at `at`, `at + step`, ... as four times four. It may work in place."""
    a = _fft4_of(source, at, 4 * step)
    b = _fft4_of(source, at + step, 4 * step)
    c = _fft4_of(source, at + 2 * step, 4 * step)
    d = _fft4_of(source, at + 3 * step, 4 * step)
    _put(target, to, 4 * target_step, _fft4(a[0], b[0], c[0], d[0]))
    _put(target, to + target_step, 4 * target_step, _twiddled_fft4(a[1], b[1], c[1], d[1], 1))
    _put(target, to + 2 * target_step, 4 * target_step, _twiddled_fft4(a[2], b[2], c[2], d[2], 2))
    _put(target, to + 3 * target_step, 4 * target_step, _twiddled_fft4(a[3], b[3], c[3], d[3], 3))


@inline
def _fft4(a: Complex, b: Complex, c: Complex, d: Complex) -> Four:
    even, even_diff = (a[0] + c[0], a[1] + c[1]), (a[0] - c[0], a[1] - c[1])
    odd, odd_diff = (b[0] + d[0], b[1] + d[1]), (b[0] - d[0], b[1] - d[1])
    return (
        (even[0] + odd[0], even[1] + odd[1]),
        (even_diff[0] + odd_diff[1], even_diff[1] - odd_diff[0]),
        (even[0] - odd[0], even[1] - odd[1]),
        (even_diff[0] - odd_diff[1], even_diff[1] + odd_diff[0]),
    )


@inline
def _twiddled_fft4(a: Complex, b: Complex, c: Complex, d: Complex, steps: int) -> Four:
    return _fft4(a, _twiddle(b, steps), _twiddle(c, 2 * steps), _twiddle(d, 3 * steps))


@inline
def _twiddle(value: Complex, steps: int) -> Complex:
    """Multiply by a twiddle factor: rotate clockwise by sixteenths of a circle."""
    cos, sin = _COS[steps], _SIN[steps]
    return value[0] * cos + value[1] * sin, value[1] * cos - value[0] * sin


@inline
def _fft4_of(source: Floats, at: int, step: int) -> Four:
    return _fft4(
        (load(source, at), load(source, at + LANES)),
        (load(source, at + step), load(source, at + step + LANES)),
        (load(source, at + 2 * step), load(source, at + 2 * step + LANES)),
        (load(source, at + 3 * step), load(source, at + 3 * step + LANES)),
    )


@inline
def _put(target: Floats, to: int, step: int, values: Four) -> None:
    for index in range(4):
        store(target, to + index * step, values[index][0])
        store(target, to + index * step + LANES, values[index][1])
