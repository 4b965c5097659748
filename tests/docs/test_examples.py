"""Every example of the manual is run, page by page, each page in its own copy of tiny files.

An untagged block holds commands, and a `python` block Python. Other blocks are not examples.
Training is real but is shortened from here: see `Hurried`.
"""

import os
import shlex
import shutil
from contextlib import chdir

import manual
import pytest
from example_files import write_example_files

import findling
from findling.cli.main import app
from findling.workflow import methods
from findling.workflow.training import run

# What marks an example that cannot run here, and why. Such a command is still parsed.
CANNOT_RUN = {
    "camera:0": "there is no camera",
    "tcp://": "there is no Dask scheduler",
    "VOC2012": "the published recipes take days",
}
OTHER_PROGRAMS = {"dask", "make", "pip", "python"}

_NETWORK_HASTE = {"steps": 2, "batch": 2, "zoom": 0.5, "context": "none", "proposals": 1}
_HASTE = _NETWORK_HASTE | {"parts": 0, "components": 1, "mirror": False, "entries": 50}


class Hurried:
    """A method that checks an example's settings, but trains briefly, and once for each problem."""

    def __init__(self, name, detectors):
        self._name, self._method, self._detectors = name, methods.find_method(name), detectors
        self.uses_cluster, self.uses_pytorch = self._method.uses_cluster, self._method.uses_pytorch

    def train(self, data, settings, ctx):
        problem = self._name, data.classes
        if problem in self._detectors:
            validation = ctx.validation.run(self._detectors[problem])
        else:
            haste = {key: _HASTE[key] for key in _HASTE.keys() & type(settings).model_fields}
            if "parts" in settings.model_fields_set:
                del haste["parts"]  # A cascade needs some.
            if self._name == "yolo1":
                del haste["zoom"]  # Its input has a fixed size.
            self._detectors[problem], validation = self._method.train(
                data, settings.model_copy(update=haste), ctx
            )
        return self._detectors[problem], validation


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    folder, detectors = tmp_path_factory.mktemp("examples"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())  # The commands set thread counts in it.
        patch.setattr(run, "find_method", lambda name: Hurried(name, detectors))
        with chdir(folder):
            write_example_files()
        yield folder


def examples(page):
    """Each command, and each block of Python."""
    for language, text in manual.blocks(page):
        if language == "python":
            yield language, text
        elif not language:
            lines = text.replace("\\\n", " ").splitlines()
            yield from (("command", line) for line in lines if shlex.split(line, comments=True))


def given_names():
    """What an example may take for granted."""
    first, *later = (frame.pixels for frame in findling.Footage("clip.mp4").frames())
    frames = {"frame": first, "first_frame": first, "next_frame": later[0], "later_frames": later}
    return {"findling": findling, "model": findling.load("cells.findling"), **frames}


@pytest.mark.parametrize("page", [page for page in manual.PAGES if any(examples(page))])
def test_the_examples_run(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "files"))
    names = given_names()
    for language, text in examples(page):
        print(text)  # A failure's output then ends with its example.
        can_run = not any(mark in text for mark in CANNOT_RUN)
        if language == "python":
            code = compile(text, page, "exec")
            if can_run:
                exec(code, names)
            continue
        program, *words = shlex.split(text, comments=True)
        if program != "findling":
            assert program in OTHER_PROGRAMS
            continue
        command, bound, _ = app.parse_args(words, exit_on_error=False)
        if can_run:
            command(*bound.args, **bound.kwargs)


@pytest.mark.parametrize("mark", CANNOT_RUN)
def test_no_excuse_outlives_its_example(mark):
    assert any(mark in text for page in manual.PAGES for _, text in examples(page))
