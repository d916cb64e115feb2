"""Takes the screenshots in docs/images: the real command in tmux, doing the demo's task and running a few more.

python bench/screenshots.py
"""

import io
import sys
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from inspan.frontends.cli.commands import demo_project  # noqa: E402
from support.board import playing, with_questions  # noqa: E402
from support.fleet import Harness  # noqa: E402
from support.tui import Tmux, Window  # noqa: E402

PALETTES = {  # background, foreground, and the eight colours
    "dark": "16181d d5d9e0 16181d ef7b82 8fcb8b e2bf78 7cb0f2 c59af0 6cc7cf d5d9e0",
    "light": "fcfcfa 24292f 24292f c0252f 1c7431 8f6200 1a5fc4 7c3fc4 0d7380 d0d0d0",
}
FONTS = "Menlo, 'DejaVu Sans Mono', Consolas, monospace"


def colours(palette: str) -> str:
    return "bg=#{},fg=#{}".format(*PALETTES[palette].split())


def as_svg(window: Window, palette: str) -> str:
    paper, ink, *others = ((*bytes.fromhex(colour),) for colour in PALETTES[palette].split())
    width = int(window.variable("#{pane_width}"))
    console = Console(record=True, width=width, file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi(window.capture("-e", "-N").removesuffix("\n")), no_wrap=True, crop=True)
    start, end = CONSOLE_SVG_FORMAT.index("@font-face"), CONSOLE_SVG_FORMAT.index(".{unique_id}-matrix")
    template = (CONSOLE_SVG_FORMAT[:start] + CONSOLE_SVG_FORMAT[end:]).replace("Fira Code, monospace", FONTS)
    theme = TerminalTheme(paper, ink, others)
    return console.export_svg(title="inspan", theme=theme, code_format=template, font_aspect_ratio=0.602, unique_id="t")


def board(harness: Harness, tmux: Tmux, palette: str) -> None:
    """A task in each state."""
    question = {"title": "Which format should the settings move to?", "options": ["TOML", "YAML"]}
    port = "sed -i 's/8080/80/' app.json"
    parts = {
        "move the settings out of JSON": [("ask", question)],
        "serve on port 80": [[port], "The port is now 80."],
        "document the settings": [["seq 24 > SETTINGS.md"], "SETTINGS.md explains each key."],
        "cache the parsed file": [["seq 9 | sed 's/^/# /' >> config.py"], "The file is parsed once."],
        "find out why the tests are slow": [["python -m cProfile -m unittest; sleep 60"]],
    }
    with_questions(harness, **demo_project.SETTINGS)
    harness.offer(cost={"input": 3, "output": 15})
    harness.model.follow(playing(parts, prompt_tokens=14_000))
    for prompt in parts:
        harness.run("--worktree", "--detach", "--check", demo_project.CHECK, prompt)
    window = tmux.inspan("board", size=(104, 24), colours=colours(palette))
    window.see("1 waiting for you · 1 failed · 2 ready · 1 working", "cProfile")
    window.press("Home")
    window.see("2. YAML", "● ask", without=["Ready to review:", "Failed:", "Needs you:"])
    (ROOT / "docs" / "images" / f"board-{palette}.svg").write_text(as_svg(window, palette))


def main() -> None:
    for palette in PALETTES:
        with Harness() as harness, Tmux(harness) as tmux:
            harness.project = Path(harness.env["HOME"], "shop")
            harness.configure(**demo_project.SETTINGS)
            demo_project.lay_out(harness.project)
            harness.model.follow(demo_project.script(0))
            window = tmux.inspan(demo_project.TASK, size=(104, 62), colours=colours(palette))
            window.see("and passes", "(main)", without=["esc stops"])
            window.type("now do the same for @test")
            window.see("▸ test_config.py")
            window.press("Tab")
            window.see("@test_config.py", "(main)")
            (ROOT / "docs" / "images" / f"tui-{palette}.svg").write_text(as_svg(window, palette))
            board(harness, tmux, palette)


if __name__ == "__main__":
    main()
