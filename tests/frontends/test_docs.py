"""The manual against itself and against the code."""

import re
from pathlib import Path

import msgspec
import pytest

from inspan.bus.model.settings import Settings
from inspan.frontends.cli.main_command import main_command
from inspan.frontends.cli.subcommands import SUBCOMMANDS
from inspan.frontends.client.events import Event
from inspan.frontends.rpc.protocol import COMMANDS
from inspan.frontends.rpc.tasks import TASK_COMMANDS
from inspan.frontends.shared import slash_commands
from inspan.frontends.tui.preferences import Preferences

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r'(?:\]\(|src(?:set)?=")([^)"]+)', re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert not [page.name for page in MANUAL if f"(docs/{page.name})" not in contents]


def test_the_files_that_contributors_are_sent_to_exist():
    paths = re.findall(r"`([\w.]+/[\w./]*)`", prose(ROOT / "docs/contributing.md"))
    assert paths and not [path for path in paths if not (ROOT / path).exists()]


def keys(settings):
    return [field.encode_name for field in msgspec.structs.fields(settings)]


NAMES = {
    "settings.md": keys(Settings),
    "tui.md": [*keys(Preferences), *(f"/{name}" for name in slash_commands.COMMANDS)],
    "usage.md": [*SUBCOMMANDS],
    "rpc.md": [*COMMANDS, *TASK_COMMANDS, *(event.__struct_config__.tag for event in Event.__subclasses__())],
}


@pytest.mark.parametrize("page", NAMES)
def test_every_name_is_on_its_page(page):
    text = (ROOT / "docs" / page).read_text()
    assert not [name for name in NAMES[page] if not re.search(rf"`(inspan )?{name}[`. ]", text)]


def test_every_flag_is_in_the_manual():
    text = (ROOT / "docs/usage.md").read_text()
    flags = [option.opts for option in main_command.params[1:] if not option.hidden and option.name != "version"]
    assert not [names for names in flags if not any(re.search(rf"`{name}[` ]", text) for name in names)]
