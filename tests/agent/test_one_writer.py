"""Only the core changes a session. import-linter keeps the shell out of `core/transitions/`; these close the rest."""

import ast
from pathlib import Path

import pytest

from inspan.actors import coordinator
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.bus.model.config import Config
from inspan.bus.model.records import Created

COORDINATOR = Path(coordinator.__file__).parent
CORE = sorted((COORDINATOR / "core").rglob("*.py"))
SHELL = sorted(set(COORDINATOR.rglob("*.py")) - set(CORE))


def name_of(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def writes_in(source):
    """The lines that reach into the core, make or fold a record, or change the branch."""
    for node in ast.walk(ast.parse(source)):
        is_attribute = isinstance(node, ast.Attribute)
        reaches_in = is_attribute and node.attr == "_machine"
        changes_branch = is_attribute and name_of(node.value) == "branch" and node.attr == "add"
        makes_record = isinstance(node, ast.Call) and name_of(node.func) in ("Record", "fold")
        if reaches_in or changes_branch or makes_record:
            yield node.lineno


def clock_reads_in(source):
    """The lines that get the time or a random id through a module that the core may import."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and name_of(node.func) in ("now_ms", "new_session_id", "now", "today"):
            yield node.lineno


def test_the_shell_never_logs_or_changes_the_core():
    assert SHELL and [(path.name, line) for path in SHELL for line in writes_in(path.read_text())] == []


def test_the_core_reads_no_clock():
    assert CORE and [(path.name, line) for path in CORE for line in clock_reads_in(path.read_text())] == []


@pytest.mark.parametrize("code", ["self._core._machine.log(fact)", "core.branch.add(entry)", "Record(1, 0, fact)"])
def test_a_write_from_the_shell_would_be_found(code):
    assert list(writes_in(code)) == [1]


def test_only_the_entry_point_sets_the_world():
    setters = [
        path.name
        for path in CORE
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr == "world" and isinstance(node.ctx, ast.Store)
    ]
    assert setters == ["session_core.py", "state_machine.py"]  # in `handle`, and as the machine is made


@pytest.mark.parametrize("name", ["state", "branch", "run_context", "wanted"])
def test_what_the_shell_reads_cannot_be_assigned(name):
    core = SessionCore.create(Created("s", "", Config("/")), 0, "load")
    with pytest.raises(AttributeError):
        setattr(core, name, None)
