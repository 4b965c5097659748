import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import findling
from findling.runtime.kernels.jit import kernel

PROGRAM = """
from findling.extra.outer import answer
from findling.runtime.kernels.jit import compile_seconds
print(answer(), compile_seconds() > 0)
"""
INNER = """
from findling.runtime.kernels.jit import inline

@inline
def part():
    return {}
"""
OUTER = """
from findling.extra import (
    inner as other,
)
from findling.runtime.kernels.jit import kernel

@kernel
def answer():
    return other.part() + 1
"""


@pytest.fixture
def package(tmp_path):
    """A copy of Findling, with a kernel that calls into another file."""
    copy = tmp_path / "findling"
    shutil.copytree(
        Path(findling.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "extra").mkdir()
    (copy / "extra/inner.py").write_text(INNER.format(41))
    (copy / "extra/outer.py").write_text(OUTER)
    return copy


def run(package):
    environment = os.environ | {"PYTHONPATH": str(package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    environment["NUMBA_CACHE_DIR"] = str(package.parent / "kernels")
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.check_output(command, env=environment, text=True).split()


def test_a_kernel_is_compiled_anew_only_when_something_that_it_imports_changes(package):
    assert run(package) == ["42", "True"]
    (package / "cli/train.py").write_text("")
    assert run(package) == ["42", "False"]
    (package / "extra/inner.py").write_text(INNER.format(99))
    assert run(package) == ["100", "True"]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda content: b""),
        ("nbi", lambda content: content[:-20]),
        ("nbc", lambda content: b""),
        ("nbc", lambda content: content[:500] + bytes(200) + content[700:]),
    ],
)
def test_a_damaged_cache_file_is_replaced(tmp_path, monkeypatch, suffix, damage):
    def compiles():
        doubled = kernel(double)
        assert doubled(21) == 42
        return not doubled.stats.cache_hits

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert compiles()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def double(number):
    return 2 * number
