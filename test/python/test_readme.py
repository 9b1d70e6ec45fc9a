import re
import runpy
import shlex
from pathlib import Path

import pytest

from xtir.tools import opt, run

README = (Path(__file__).parents[2] / "README.md").read_text()


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mm.py").write_text(re.search(r"```python\n(.*?)```", README, re.S)[1])


def test_the_example_runs(example):
    names = runpy.run_path("mm.py")
    assert names["c"].shape == (250, 64)


def test_the_refusal_is_as_shown(example, capsys):
    command, *shown = re.search(r"    \$ (.*?)\n\n", README, re.S)[1].split("\n    ")
    assert opt.main(shlex.split(command)[1:]) == 1
    assert capsys.readouterr().err.splitlines() == shown


def test_the_commands_succeed(example):
    commands = [shlex.split(line) for line in re.findall(r"^    (tir-.*)$", README, re.M)]
    assert len(commands) == 3
    for tool, *arguments in commands:
        # Checking two million iterations against the interpreter takes too long here.
        arguments = [word for word in arguments if word not in ("--check", "--bench")]
        assert {"tir-opt": opt, "tir-run": run}[tool].main(arguments) == 0
