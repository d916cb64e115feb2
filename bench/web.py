"""Times the browser frontend: the real command, in Chromium.

python bench/web.py
"""

import multiprocessing
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median, quantiles

from playwright.sync_api import Browser, Page
from websockets.exceptions import ConnectionClosed

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from inspan.frontends.testing.scripted_model import Response, chunk, ending
from support.fleet import Harness
from support.tui import write_history
from support.web import Client, Device, WebServer, chromium, link, send, settled, start_session

ENTRIES = 100_000
DELTAS = 150
DELTA_SECONDS = 0.03
TABS = 50
CLOSED_AFTER_SECONDS = 4  # by then the server has let go of a session that no tab shows

# From a click on a link until the frame after the last answer is in the page.
OPEN = """([address, text]) => new Promise((resolve) => {
    const content = document.getElementById("content");
    const started = performance.now();
    const observer = new MutationObserver(() => {
        if (!content.textContent.includes(text)) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
    });
    observer.observe(content, { childList: true });
    import("/static/router.js").then(({ go }) => go(address));
})"""
# Scrolls up at 6,000 px a second. Gives the time between frames, and in how many it had run out of history.
SCROLL = """async () => {
    const scroller = document.getElementById("scroller");
    const gaps = [];
    let starved = 0;
    for (let last = await new Promise(requestAnimationFrame); gaps.length < 400; ) {
        starved += scroller.scrollTop === 0;
        scroller.scrollTop -= 100;
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - last);
        last = now;
    }
    return [gaps, starved];
}"""
# Each word is the time at which the model sent it. This notes how old it is in the frame that first shows it.
WATCH = """() => {
    const content = document.getElementById("content");
    const seen = new Set();
    window.ages = [];
    window.observer?.disconnect();
    const since = Date.now();
    window.observer = new MutationObserver(() => {
        for (const [, sent] of content.textContent.matchAll(/t(\\d{13})/g)) {
            if (sent > since && !seen.has(sent)) requestAnimationFrame(() => ages.push(Date.now() - sent));
            seen.add(sent);
        }
    });
    observer.observe(content, { subtree: true, childList: true, characterData: true });
}"""


def report(name: str, value: str) -> None:
    print(f"{name:58}{value}", flush=True)


def spread(times: list[float]) -> str:
    return f"median {median(times):.0f} ms, 95% within {quantiles(times, n=20)[-1]:.0f} ms"


def first_load(browser: Browser, server: WebServer) -> None:
    with browser.new_context() as context:
        page = context.new_page()
        sizes = []
        network = context.new_cdp_session(page)
        network.send("Network.enable")
        network.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))
        network.on("Network.webSocketFrameReceived", lambda event: sizes.append(len(event["response"]["payloadData"])))
        page.goto(server.link())
        page.wait_for_selector("#content > *")
        report("First load, with signing in", f"{sum(sizes) / 1000:.0f} KB")


def long_session(page: Page, harness: Harness) -> None:
    write_history(harness.project / "long.jsonl", harness.project, ENTRIES // 2, 500)
    harness.run("import", "long.jsonl")
    harness.run("search", "question")  # waits for the index, which would otherwise be built during the timing
    times = []
    for _ in range(5):
        link(page, "Settings").click()
        time.sleep(CLOSED_AFTER_SECONDS)
        times.append(page.evaluate(OPEN, ["/sessions/history", f"answer {ENTRIES // 2 - 1}"]))
    report(f"Opening a session of {ENTRIES:,} entries", f"median {median(times):.0f} ms, the first {times[0]:.0f} ms")
    gaps, starved = page.evaluate(SCROLL)
    report("Scrolling back in it: time between frames", f"{spread(gaps)}; {starved} of {len(gaps)} waited for history")
    report("  elements that the tab then holds", f"{page.locator('#content *').count():,}")


def timed_reply() -> Iterator[bytes]:
    for number in range(DELTAS):
        time.sleep(DELTA_SECONDS)
        ending_of_word = "\n\n" if number % 25 == 24 else " "
        yield chunk({"content": f"t{time.time_ns() // 1_000_000}{ending_of_word}"})
    yield ending()


def delta_times(page: Page, harness: Harness) -> list[float]:
    harness.model.play(Response(timed_reply()))
    page.evaluate(WATCH)
    send(page, "go")
    time.sleep(DELTAS * DELTA_SECONDS)  # Playwright's polling would compete with the page
    settled(page)
    ages = page.evaluate("ages")
    assert len(ages) == DELTAS, len(ages)
    return ages


def other_tabs(link: str, address: str, ready: threading.Event) -> None:
    """Sockets that take and acknowledge frames as tabs do, and one that reads nothing. They paint nothing, as on other
    devices they would cost this machine nothing.
    """

    def keep_up(tab: object) -> None:
        with suppress(ConnectionClosed, TimeoutError):
            while True:
                tab.receive()

    client = Client(link)
    with ExitStack() as stack:
        stack.enter_context(client.tab(address, max_queue=1))
        for _ in range(TABS - 2):
            threading.Thread(target=keep_up, args=(stack.enter_context(client.tab(address)),), daemon=True).start()
        ready.set()
        threading.Event().wait()


def streaming(page: Page, harness: Harness, server: WebServer) -> None:
    session = start_session(page, harness)
    report("A delta, from the model to the screen", spread(delta_times(page, harness)))
    processes = multiprocessing.get_context("spawn")
    ready = processes.Event()
    others = processes.Process(target=other_tabs, args=(server.link(), f"/sessions/{session}", ready))
    others.start()
    try:
        assert ready.wait(60)
        report(f"  with {TABS} tabs on the session, one of them stalled", spread(delta_times(page, harness)))
    finally:
        others.kill()


def main() -> None:
    with Harness() as harness, chromium() as browser, WebServer(harness) as server:
        first_load(browser, server)
        with Device(browser, server.first_link) as device:
            streaming(device.page, harness, server)
            long_session(device.page, harness)


if __name__ == "__main__":
    main()
