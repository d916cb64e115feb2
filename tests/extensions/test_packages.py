"""Packages come from wheels and repositories that the tests make, so no index is needed."""

import importlib.util
import json
import subprocess
import zipfile

import pytest

from support.fleet import own_commands

USES = """
import toy_dependency
from inspan.extension import Extension
ext = Extension()
ext.command("version")(lambda: f"{0} with {{toy_dependency.NAME}}")
"""


def wheel(folder, name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD")))


@pytest.fixture
def index(harness, tmp_path):
    (folder := tmp_path / "index").mkdir()
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = [{json.dumps(str(folder))}]\n")
    harness.env["UV_CONFIG_FILE"] = str(tmp_path / "uv.toml")
    wheel(folder, "toy_dependency", "1", {"toy_dependency.py": "NAME = 'its own'"})
    return folder


def version(harness, *flags):
    return harness.run(*flags, "-p", "/version").stderr.strip()


def test_a_package_from_an_index_is_installed_updated_pinned_and_removed(harness, index):
    def release(number):
        files = {"toy/extensions/e.py": USES.format(number), "toy/prompts/hello.md": "Hello"}
        wheel(index, "toy_package", number, files, ["toy-dependency", "inspan"])

    release("1")
    assert "1 in extensions, 1 in prompts" in harness.run("install", "toy-package").stdout
    assert version(harness) == "1 with its own" and not importlib.util.find_spec("toy_dependency")
    release("2")
    harness.run("update")
    assert version(harness) == "2 with its own"
    harness.run("install", "Toy_Package==1")
    harness.run("update", "toy-package")
    assert version(harness) == "1 with its own" and [row["source"] for row in harness.json("list")] == [
        "Toy_Package==1"
    ]
    harness.run("remove", "toy-package")
    assert harness.json("list") == [] and not list((harness.agent_dir.path / "packages").iterdir())


def test_a_package_from_git_at_a_ref(harness, index, put, tmp_path):
    def git(*words):
        subprocess.run(["git", "-C", repo, "-c", "user.name=t", "-c", "user.email=t@localhost", *words], check=True)

    repo = put(tmp_path / "repo/pyproject.toml", '[project]\ndependencies = ["toy-dependency"]').parent
    git("init", "-q")
    for tag in ("v1", "v2"):
        put(repo / "extensions/e.py", USES.format(tag))
        git("add", ".")
        git("commit", "-qm", tag)
        git("tag", tag)
    harness.run("install", f"git:{repo.as_uri()}@v1")
    assert version(harness) == "v1 with its own"
    harness.run("install", repo.as_uri())
    repo.rename(tmp_path / "moved")
    assert "was not installed" in harness.refused("update") and version(harness) == "v2 with its own"


def test_a_projects_package_needs_trust_and_can_be_filtered(harness, index, put):
    put(harness.project / "kit/requirements.txt", "toy-dependency")
    put(harness.project / "kit/extensions/e.py", USES.format("here"))
    for name in ("a", "b"):
        put(harness.project / f"kit/prompts/{name}.md", name)
    harness.run("install", "-l", "./kit")
    settings = harness.project / ".inspan/settings.json"
    assert json.loads(settings.read_text()) == {"packages": ["./../kit"]} and harness.json("list") == []
    assert "--approve" in version(harness) and version(harness, "-a") == "here with its own"
    settings.write_text(json.dumps({"packages": [{"source": "../kit", "extensions": [], "prompts": ["!a"]}]}))
    assert own_commands(harness.rpc("-a")) == ["b"]
    harness.run("remove", "-l", "./kit")
    assert (harness.project / "kit/extensions/e.py").exists()


@pytest.mark.parametrize("source", ["no-such-package", "toy-dependency", "./nowhere", "npm:thing@1", "."])
def test_what_cannot_be_installed_leaves_nothing_behind(harness, index, source):
    before = harness.agent_dir.settings.read_text()
    assert "was not installed" in harness.refused("install", source)
    assert harness.agent_dir.settings.read_text() == before and not list(
        (harness.agent_dir.path / "packages").iterdir()
    )


def test_a_listed_package_that_is_missing_is_named(harness):
    harness.configure(packages=["toy-package"])
    assert "inspan update" in harness.run("-p", "hi").stderr
