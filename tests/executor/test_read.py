import os
import re
import subprocess
import sys
import unicodedata

import pytest

from inspan.bus.model.conversation import text_of


def numbered(count):
    return "".join(f"line {n}\n" for n in range(1, count + 1))


@pytest.mark.parametrize(
    "text", ["", "a", "a\n", "\ufeffa\r\nb\r\n", "a\u2028b\x0cc\0\n\n", numbered(2000)], ids=range(6)
)
def test_text_comes_back_as_it_is(executor, text):
    executor.file("a.txt", text)
    assert executor.ok("read", path="a.txt") == text


def test_bytes_that_are_not_utf8_are_replaced(executor):
    executor.file("a.txt", b"caf\xe9\n")
    assert executor.ok("read", path="a.txt") == "caf\ufffd\n"


def test_a_limit_says_how_to_read_on(executor):
    executor.file("a.txt", numbered(10))
    result = executor.call("read", path="a.txt", offset=3, limit=2)
    assert text_of(result.content) == "line 3\nline 4\n\n[Lines 3-4 of 11, with 7 more. Read on with offset=5.]"
    assert result.details == {"lines": 2}


@pytest.mark.parametrize(
    "arguments",
    [{"offset": 0}, {"offset": -5}, {"offset": 1.9}, {"limit": 3}, {"limit": 1e300}, {"offset": None, "limit": None}],
)
def test_odd_numbers_are_taken_sensibly(executor, arguments):
    executor.file("a.txt", numbered(3))
    assert executor.ok("read", path="a.txt", **arguments) == numbered(3)


def test_an_offset_past_the_end_gives_the_line_count(executor):
    executor.file("a.txt", "a\nb\nc")
    assert executor.ok("read", path="a.txt", offset=3) == "c"
    assert "has 3 lines" in executor.error("read", path="a.txt", offset=4)


@pytest.mark.parametrize(("line", "cause", "kept"), [("x", "lines", 2000), ("é" * 50, "bytes", 506)])
def test_the_first_cap_reached_applies(executor, line, cause, kept):
    executor.file("a.txt", f"{line}\n" * 3000)
    result = executor.call("read", path="a.txt")
    assert text_of(result.content).startswith(f"{line}\n" * kept + f"\n[Lines 1-{kept} of 3001")
    truncation = result.details["truncation"]
    assert (truncation["truncatedBy"], truncation["outputLines"], truncation["totalLines"]) == (cause, kept, 3000)


def test_following_the_notices_reads_every_line_once(executor):
    text = "".join(f"{n} {'語' * (n % 70)}\r\n" for n in range(25_000))
    executor.file("a.txt", text)
    pages, offset = [], 1
    while more := re.fullmatch(
        r"(.*)\n\[Lines .*offset=(\d+)\.]", page := executor.ok("read", path="a.txt", offset=offset), re.S
    ):
        pages.append(more[1])
        offset = int(more[2])
    assert "".join([*pages, page]) == text


def test_an_oversized_line_gives_a_command_that_shows_its_start(executor):
    executor.file("it's $big.txt", "short\n" + "y" * 100_000 + "\n")
    notice = executor.ok("read", path="it's $big.txt", offset=2)
    assert notice.startswith("[Line 2 is 97.7 KB")
    assert subprocess.check_output(notice.partition("with: ")[2][:-1], shell=True) == b"y" * 51_200


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_ten_lines_of_a_huge_file_take_flat_memory(own_executor):
    os.truncate(own_executor.file("huge.log", numbered(20)), 2 << 30)
    before = own_executor.peak_megabytes()
    text = own_executor.ok("read", path="huge.log", limit=10)
    assert text == numbered(10) + "\n[Lines 1-10 of a file of 2048.0 MB. Read on with offset=11.]"
    assert own_executor.peak_megabytes() - before < 40


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_file_that_claims_no_size_is_read(executor):
    assert "MemTotal" in executor.ok("read", path="/proc/meminfo")


def test_what_is_not_a_file_is_refused_without_blocking(executor):
    os.mkfifo(executor.project / "pipe")
    (executor.project / "loop").symlink_to("loop")
    assert "No such file" in executor.error("read", path="missing")
    assert "is a directory" in executor.error("read", path=".")
    assert "not a regular file" in executor.error("read", path="pipe")
    assert "not a regular file" in executor.error("read", path="/dev/zero")
    assert "symbolic links" in executor.error("read", path="loop")
    assert "NUL" in executor.error("read", path="a\0b")
    assert "too long" in executor.error("read", path="x" * 5000)


@pytest.mark.parametrize("name", ["@a.txt", "a\u3000b.txt", " a.txt ", "~a.txt", "$HOME", "-n", "a%20b"])
def test_a_path_is_used_exactly_as_given(executor, name):
    twins = [executor.file(twin, "twin") for twin in ("a.txt", "a b.txt", "a b")]
    executor.ok("write", path=name, content="one")
    executor.ok("edit", path=name, edits=[{"oldText": "one", "newText": "two"}])
    assert executor.ok("read", path=name) == (executor.project / name).read_text() == "two"
    assert [twin.read_text() for twin in twins] == ["twin"] * 3


@pytest.mark.parametrize(
    ("typed", "real"),
    [
        ("Shot 1.02 PM.txt", "Shot 1.02\u202fPM.txt"),
        ("café.txt", unicodedata.normalize("NFD", "café.txt")),
        ("it's.txt", "it\u2019s.txt"),
        ("d'écran.txt", unicodedata.normalize("NFD", "d\u2019écran.txt")),
        ("a\u00a0b.txt", "a b.txt"),
    ],
)
def test_a_missing_path_falls_back_on_one_that_looks_the_same(executor, typed, real):
    executor.file(real, "found")
    assert executor.ok("read", path=typed) == "found"


def test_home_and_file_urls_are_the_callers(executor):
    (executor.user_home / "a b.txt").write_text("home")
    assert executor.ok("read", path="~/a b.txt") == "home"
    assert executor.ok("read", path=(executor.user_home / "a b.txt").as_uri()) == "home"
    del executor.variables["HOME"]
    assert "HOME is not set" in executor.error("read", path="~/a b.txt")


def test_dot_dot_follows_a_link_as_the_shell_does(executor):
    executor.file("deep/a.txt", "beside the target")
    executor.file("a.txt", "beside the link")
    (executor.project / "link").symlink_to(executor.file("deep/inner/x").parent)
    assert executor.ok("read", path="link/../a.txt") == "beside the target"


def test_bad_arguments_and_unknown_tools_are_results(executor):
    assert "$.path" in executor.error("read", path=7)
    assert "no tool called nope" in executor.error("nope")
