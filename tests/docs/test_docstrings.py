"""Every public name has a docstring, and the examples in docstrings run."""

import doctest
import inspect
from importlib import import_module

import manual
import numpy as np
import pytest

import findling


def modules_with_examples():
    source = manual.ROOT / "src"
    for path in sorted(source.rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            yield ".".join(path.relative_to(source).with_suffix("").parts)


EXAMPLES = [
    example
    for name in modules_with_examples()
    for example in doctest.DocTestFinder().find(import_module(name), globs={})
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_runs(example, example_files):
    example.globs = {"findling": findling, "np": np}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0


@pytest.mark.parametrize("name", findling.__all__)
def test_a_public_name_is_documented_with_an_example(name):
    thing = getattr(findling, name)
    assert ">>> " in thing.__doc__
    members = vars(thing).items() if inspect.isclass(thing) else ()
    public = [key for key, member in members if key[0] != "_" and inspect.isroutine(member)]
    assert [key for key in public if not getattr(thing, key).__doc__] == []
