"""Installs the project as a user would, away from the checkout. It needs uv and a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from support.fleet import Harness
from support.web import Client, WebServer

CHECKOUT = Path(__file__).parents[2]
UV = shutil.which("uv", path=str(Path(sys.executable).parent))
pytestmark = [pytest.mark.skipif(not UV, reason="needs uv beside this Python"), pytest.mark.timeout(600)]


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def wheel(folder):
    run(UV, "build", "-q", "--wheel", "--python", sys.executable, "-o", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_works_in_a_project_with_modules_of_the_same_names(tmp_path, source):
    python = tmp_path / "env/bin/python"
    run(UV, "venv", "-q", "--python", sys.executable, tmp_path / "env")
    pinned = ("-c", CHECKOUT / "requirements.txt")
    run(UV, "pip", "install", "-q", "--no-compile-bytecode", "--python", python, *pinned, source(tmp_path))
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert not {"store", "bus", "actors", "frontends"} & {path.name for path in packages.iterdir()}
    with Harness([str(python.with_name("inspan"))]) as harness:
        for name in ("store", "bus", "actors", "zmq"):
            (harness.project / f"{name}.py").write_text("raise SystemExit('this belongs to the project')")
        assert "and passes" in harness.run("demo").stdout
        assert harness.run("-p", "hi").stdout == "ok\n"
        with WebServer(harness) as server:
            client = Client(server.first_link)
            script = httpx.get(f"{server.origin}/static/main.js", headers={"Cookie": client.cookie}, trust_env=False)
            assert script.text == (CHECKOUT / "frontends/web/static/main.js").read_text()
            with client.tab() as tab:
                tab.until("Recent")
    assert os.access(packages / "inspan/actors/extension_host/isolated-python", os.X_OK)
