"""The Python API explains itself, and its examples run."""

import doctest
import inspect
from pathlib import Path

import pytest

import bench
from bench import api

FUNCTIONS = [name for name in api.__all__ if inspect.isfunction(getattr(api, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_a_real_keyword(name):
    kinds = {each.kind for each in inspect.signature(getattr(api, name)).parameters.values()}
    assert not kinds & {inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL}
    assert Path(bench.__file__).with_name("py.typed").is_file()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_example_in_its_docstring_runs(name):
    function = getattr(api, name)
    (examples,) = doctest.DocTestFinder().find(function, globs=function.__globals__ | {"api": api})
    assert examples.examples
    assert doctest.DocTestRunner().run(examples).failed == 0
