"""Takes pictures of the browser frontend: the real command in Chromium, on the scene of web_scene.py.

python bench/web_screenshots.py           those in docs/images
python bench/web_screenshots.py FOLDER    every screen: empty, busy and failing; desktop and phone; light and dark
"""

import io
import sys
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import Page, expect

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

import web_scene as scene  # noqa: E402

from support.fleet import Harness  # noqa: E402
from support.tasks import task  # noqa: E402
from support.web import DESKTOP, PHONE, Device, WebServer, button, chromium, editor, send  # noqa: E402

Step = Callable[[Page], object]
TALL_DESKTOP = DESKTOP | {"viewport": {"width": 1280, "height": 830}}
TALL_PHONE = PHONE | {"viewport": {"width": 375, "height": 740}}


def comment(page: Page) -> None:
    page.locator(".line.added .number").nth(5).click()
    page.locator(".comment textarea").fill("Drop a client's entry once it is empty, or this grows for ever.")
    page.locator(".line.added").last.scroll_into_view_if_needed()
    page.mouse.move(0, 0)


def complete(page: Page) -> None:
    editor(page).fill("/co")
    expect(page.get_by_role("option").first).to_be_visible()


def queue(page: Page) -> None:
    if not page.locator(".queue").count():
        send(page, "Use 50 connections instead")
    expect(page.locator(".queue")).to_be_visible()


def lose_connection(page: Page) -> None:
    page.evaluate("document.body.dataset.connection = 'offline'")


def shoot(device: Device, address: str, step: Step | None, theme: str) -> Image.Image:
    page = device.page
    page.emulate_media(color_scheme=theme)
    page.evaluate("localStorage.clear(), sessionStorage.clear()")
    page.goto(address)
    expect(page.locator("#content > *").first).to_be_attached()
    page.wait_for_timeout(300)  # for what the coordinator adds
    if step:
        step(page)
        page.wait_for_timeout(300)
    return Image.open(io.BytesIO(page.screenshot(animations="disabled"))).convert("RGB")


def beside(pictures: list[Image.Image], gap: int) -> Image.Image:
    """The pictures in a row, each with round corners and a border."""
    size = (sum(each.width + gap for each in pictures) - gap, max(each.height for each in pictures))
    sheet = Image.new("RGBA", size)
    left = 0
    for picture in pictures:
        box = (0, 0, picture.width - 1, picture.height - 1)
        ImageDraw.Draw(picture).rounded_rectangle(box, gap // 2, outline="#8a8f90", width=2)
        mask = Image.new("L", picture.size)
        ImageDraw.Draw(mask).rounded_rectangle(box, gap // 2, fill=255)
        sheet.paste(picture, (left, size[1] - picture.height), mask)
        left += picture.width + gap
    return sheet


def every_screen(harness: Harness, desktop: Device, phone: Device, folder: Path, wanted: list[str]) -> None:
    def save(screens: dict[str, tuple[str, Step | None]]) -> None:
        for name, (address, step) in screens.items():
            if not wanted or name in wanted:
                pictures = [shoot(desktop, address, step, "light"), shoot(phone, address, step, "light")]
                phone.page.emulate_media(color_scheme="dark")
                pictures.append(Image.open(io.BytesIO(phone.page.screenshot(animations="disabled"))).convert("RGB"))
                beside(pictures, 12).save(folder / f"{name}.png")
                desktop.page.emulate_media(color_scheme="dark")
                desktop.page.screenshot(path=folder / f"{name}-dark.png", animations="disabled")

    save({"empty-board": ("/", None), "empty-usage": ("/usage", None), "missing": ("/sessions/none", None)})
    save({"empty-chat": ("/new", lambda page: (button(page, "Start").click(), page.wait_for_url("**/sessions/*")))})
    ids = scene.populate(harness)
    fix = f"/sessions/{ids[scene.FIX]}"
    save(
        {
            "board": ("/", None),
            "new": ("/new", lambda page: page.get_by_text("More options").click()),
            "chat": (fix, None),
            "completion": (fix, complete),
            "busy": (f"/sessions/{ids[scene.LOAD_TEST]}", queue),
            "question": (f"/sessions/{ids[scene.PUBLISH]}", None),
            "failed": (f"/sessions/{ids[scene.REDIS]}", None),
            "failed-review": (f"/sessions/{ids[scene.REDIS]}/changes", lambda page: button(page, "Discard").click()),
            "review": (f"{fix}/changes", comment),
            "best-of": (f"/best-of/{task(harness, ids[scene.DOCUMENT])['group']}", None),
            "tree": (f"{fix}/tree", None),
            "entry": (f"{fix}/tree", lambda page: page.locator(".entry").nth(4).click()),
            "rewind": (
                f"{fix}/rewind",
                lambda page: (page.locator(".entry").click(), page.wait_for_selector("#rewind")),
            ),
            "cost": (f"{fix}/cost", None),
            "details": (f"{fix}/details", None),
            "model": (f"{fix}/model", None),
            "mode": (f"{fix}/mode", None),
            "search": ("/search?q=limit", None),
            "usage": ("/usage", None),
            "settings": ("/settings", lambda page: button(page, "Add a device").click()),
            "help": ("/help", None),
            "offline": (fix, lose_connection),
            "refused": (fix, lambda page: send(page, "/nonsense")),
        }
    )


def for_docs(harness: Harness, desktop: Device, phone: Device) -> None:
    fix = f"/sessions/{scene.populate(harness)[scene.FIX]}"
    pictures = {
        "web": [shoot(desktop, f"{fix}/changes", comment, "light"), shoot(phone, "/", None, "dark")],
        "web-session": [shoot(desktop, fix, None, "dark"), shoot(phone, "/usage", None, "light")],
    }
    for name, pair in pictures.items():
        beside(pair, 36).save(ROOT / f"docs/images/{name}.png", optimize=True)


def main() -> None:
    scale = {"device_scale_factor": 1 if sys.argv[1:] else 1.5}
    with Harness() as harness, chromium() as browser:
        scene.prepare(harness)
        with WebServer(harness) as server:
            desktop = Device(browser, server.first_link, **TALL_DESKTOP, **scale)
            phone = Device(browser, server.link(), **TALL_PHONE, **scale)
            if sys.argv[1:]:
                Path(sys.argv[1]).mkdir(exist_ok=True)
                every_screen(harness, desktop, phone, Path(sys.argv[1]), sys.argv[2:])
            else:
                for_docs(harness, desktop, phone)
            assert not desktop.problems + phone.problems, desktop.problems + phone.problems


if __name__ == "__main__":
    main()
