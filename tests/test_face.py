import ast
import inspect
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import cytorule
from cytorule import CytoruleError, face, parallel
from cytorule.cli.face import CommandLine
from cytorule.cli.main import parser

PACKAGE = Path(cytorule.__file__).parent
LIBRARY = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
    if path.relative_to(PACKAGE).parts[0] != "cli"
}


def refusal_of_a_leak_of_two():
    values = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.raises(CytoruleError) as raised:
        cytorule.cells.fit(classes={"a": values[:50], "b": values[50:]}, keep="a", max_leak=2)
    return raised.value


def test_each_face_words_a_parameter_its_own_way():
    in_python = refusal_of_a_leak_of_two()
    with face.using(CommandLine()):
        in_a_shell = refusal_of_a_leak_of_two()
    assert "`max_leak`" in str(in_python)
    assert str(in_a_shell) == str(in_python).replace("`max_leak`", "--max-leak")
    assert in_python.parameter == in_a_shell.parameter == "max_leak"


def test_threads_use_the_callers_face(monkeypatch):
    monkeypatch.setenv("CYTORULE_THREADS", "2")
    with face.using(CommandLine()):
        assert parallel.run(face.option, ["costs", "max_gates"]) == ["--cost", "--max-gates"]


def test_a_refusal_survives_the_trip_from_a_worker():
    sent = CytoruleError("No CD34.", code="missing_channel", sample="a.fcs", channel="CD34")
    assert pickle.loads(pickle.dumps(sent)).finding() == sent.finding()


def options_of(command):
    for action in command._actions:
        yield from action.option_strings
        if isinstance(action.choices, dict):
            for child in action.choices.values():
                yield from options_of(child)


def test_every_parameter_that_a_message_names_is_an_option_of_some_command():
    named = {
        node.args[0].value
        for tree in LIBRARY.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") == "option"
        and isinstance(node.args[0], ast.Constant)
    }
    assert len(named) > 10
    assert {CommandLine().option(name) for name in named} - set(options_of(parser())) == set()


def test_no_message_of_the_library_spells_an_option_of_the_command_line():
    spelt = [
        (name, node.value)
        for name, tree in LIBRARY.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and name != "face.py"
        if re.search(r"\s--[a-z]|^--[a-z-]+ ", node.value)
    ]
    assert spelt == []


def public_functions():
    for package in (cytorule, cytorule.cells, cytorule.patients, cytorule.gating):
        for name in getattr(package, "__all__", dir(package)):
            if inspect.isfunction(function := getattr(package, name)):
                yield function


@pytest.mark.parametrize("function", list(public_functions()), ids=lambda f: f"{f.__module__}.{f.__name__}")
def test_public_functions_name_and_document_their_parameters(function):
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert re.search(rf"\b{parameter.name}\b", function.__doc__), parameter.name


@pytest.mark.parametrize("name", ["CD34", "CD8 T", "it's", "$(touch x)", 'a"b', "`x`", "a;b"])
def test_a_users_name_stays_text_in_an_option(name):
    _, word = CommandLine().option("keep", name).split(" ", 1)
    assert shlex.split(word) == [name]
    assert word.startswith("'") or not set(name) & set("$`")
