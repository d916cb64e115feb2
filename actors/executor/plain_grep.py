"""A program that stands in for ripgrep, with the few options and the output that the grep tool uses."""

import argparse
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from inspan.actors.executor.walking import walk


def search(lines: Iterable[str], pattern: re.Pattern[str], context: int) -> Iterator[tuple[int, str, str]]:
    """The number, mark and text of each matching line and of those around it."""
    before: deque[tuple[int, str, str]] = deque(maxlen=context)
    show_until = 0
    for number, line in enumerate(lines, 1):
        text = line.removesuffix("\n")
        if pattern.search(text):
            yield from before
            yield number, ":", text
            before.clear()
            show_until = number + context
        elif number <= show_until:
            yield number, "-", text
        elif context:
            before.append((number, "-", text))


def _print_matches(path: str, pattern: re.Pattern[str], context: int, max_columns: int) -> None:
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace", newline="\n") as file:
        if b"\0" not in os.pread(file.fileno(), 64 << 10, 0):
            for number, mark, text in search(file, pattern, context):
                sys.stdout.buffer.write(os.fsencode(path) + f"\0{number}{mark}{text[:max_columns]}\n".encode())
            sys.stdout.buffer.flush()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--ignore-case", action="store_true")
    parser.add_argument("--fixed-strings", action="store_true")
    parser.add_argument("--glob", action="append")
    parser.add_argument("--context", type=int)
    parser.add_argument("--max-columns", type=int)
    parser.add_argument("operands", nargs=2)
    options = parser.parse_args()
    source, root = options.operands
    try:
        pattern = re.compile(re.escape(source) if options.fixed_strings else source, re.I * options.ignore_case)
        for path in walk(root, require_git=True, globs=options.glob) if os.path.isdir(root) else [root]:
            if os.path.isfile(path) and (path == root or not os.path.islink(path)):
                _print_matches(path, pattern, options.context, options.max_columns)
    except (re.error, ValueError) as error:
        parser.exit(2, f"The regex or glob is not valid: {error}\n")


if __name__ == "__main__":
    main()
