"""Finds the user's uncommitted text in what the model has written, whichever file it has gone to.

Nothing records how text got into a file, so it is recognised by its words alone. Indenting, quoting or commenting out
a line does not hide it, and a long line is found by its parts. Text that HEAD has anywhere is not private, nor is a
line that anyone would write, such as an import.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from threading import Lock

from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.bus.model.placement import Checkpoint
from inspan.common.lru import LruCache

_PASSAGE_WORDS = 6
_SHORTEST_LINE = 4  # bytes; a shorter one could be anyone's
_SHORTEST_PART = 16  # a shorter passage counts only as a whole line of a text file
_LARGE_BYTES = 1 << 20  # a larger file is data, and is compared by whole lines, which is ten times quicker
_BATCH_FILES = 64
_BATCH_PASSAGES = 64
_WORD = re.compile(rb"[\w\x80-\xff]+")
_PREAMBLE = re.compile(
    rb"""\s*(import [\w., ]+;?$|(import|from) .*\b(from|import)\b|import ["']|(use|using|package) [\w.:{}, *]+;?$"""
    rb"""|#include\b|#!|<!(?i:doctype)|<\?xml|(const|let|var) .*= require\()"""
)
_KEYWORDS = """
    __init__ __main__ __name__ abstractmethod args async await body bool break case catch class classmethod const
    continue dataclass def default div do done elif else end endif err error esac except exception export false fi
    finally fn for func function head html if in int is let main new nil none not null ok pass private property pub
    public raise result return self static staticmethod str strict string then this throw true try use void while yield
"""
_COMMON_WORDS = frozenset(_KEYWORDS.encode().split())

Addition = tuple[str, str | None]  # a blob, and the one that it replaces, whose lines it has not added

# By the first checkpoint. Each sync rewrites all of the model's commits, but only new content has to be searched.
_answers: LruCache[tuple[str, Addition], bool] = LruCache(20_000)
_answers_lock = Lock()


class PrivateText:
    """The text that the user's files had at a copy's first checkpoint, and HEAD did not."""

    def __init__(self, store: ObjectStore, base: Checkpoint, uncommitted: Collection[Addition]) -> None:
        self._store = store
        self._checkpoint = base.commit
        self._head = base.head
        self._uncommitted = list(uncommitted)

    def found_in(self, additions: Collection[Addition]) -> set[Addition]:
        """The additions that have some of it."""
        if not self._uncommitted:
            return set()
        with _answers_lock:
            known = {each: _answers.get((self._checkpoint, each)) for each in additions}
        unknown = [each for each, answer in known.items() if answer is None]
        found = self._search(unknown) if unknown else set()
        with _answers_lock:
            for each in unknown:
                _answers[self._checkpoint, each] = each in found
        return found | {each for each, answer in known.items() if answer}

    def removed_from(self, message: bytes) -> bytes:
        """A commit message without the lines that have some of it."""
        if not self._uncommitted:
            return message
        lines = {line: (self._store.put(line), None) for line in message.splitlines()}
        found = self.found_in(lines.values())
        if not found:
            return message
        return b"".join(b"[...]\n" if lines[line] in found else line + b"\n" for line in message.splitlines())

    def _search(self, additions: list[Addition]) -> set[Addition]:
        holders: dict[bytes, set[Addition]] = defaultdict(set)  # of each line, and of each run of words
        for addition, content, lines in self._added_lines(additions):
            for line in lines:
                for key in (line, *_runs_of_words(line)) if len(content) <= _LARGE_BYTES else (line,):
                    holders[key].add(addition)
        shared: dict[bytes, set[Addition]] = defaultdict(set)  # the same, for the user's passages
        for _, content, lines in self._added_lines(self._uncommitted) if holders else ():
            shortest = _SHORTEST_PART if b"\0" in content else _SHORTEST_LINE
            for line in lines if len(content) <= _LARGE_BYTES else lines & holders.keys():
                for passage in _passages(line):
                    words = b" ".join(_words(passage))
                    is_held = words in holders or line in holders
                    if is_held and len(words) >= shortest and not _is_commonplace(line, words):
                        shared[passage].update(holders.get(words, ()), holders.get(line, ()))
        return self._holding_uncommitted(shared)

    def _added_lines(self, additions: list[Addition]) -> Iterator[tuple[Addition, bytes, set[bytes]]]:
        """Each addition, with its content and the lines that it adds."""
        for start in range(0, len(additions), _BATCH_FILES):
            batch = additions[start : start + _BATCH_FILES]
            contents = self._store.get(blob for addition in batch for blob in addition if blob)
            for new, old in batch:
                content = contents.get(new, b"")
                yield (new, old), content, _lines(content) - _lines(contents.get(old or "", b""))

    def _holding_uncommitted(self, shared: Mapping[bytes, set[Addition]]) -> set[Addition]:
        """The holders of the passages that HEAD lacks. One is enough for each, so the longest are tried first."""
        found: set[Addition] = set()
        pending = sorted(shared, key=len)
        while pending := [passage for passage in pending if not shared[passage] <= found]:
            batch = pending[-_BATCH_PASSAGES:]
            del pending[-_BATCH_PASSAGES:]
            committed = self._committed_lines(batch)
            found.update(*(shared[passage] for passage in batch if passage not in committed))
        return found

    def _committed_lines(self, passages: list[bytes]) -> bytes:
        """The lines in HEAD that have any of the passages."""
        if not self._head:
            return b""
        searching = ("grep", "--text", "-h", "--word-regexp", "--fixed-strings", "-f", "-", self._head, "--")
        return self._store.git.attempt(*searching, feed=b"\n".join(passages))[1]


def _words(line: bytes) -> list[bytes]:
    return _WORD.findall(line)


def _passages(line: bytes) -> Iterator[bytes]:
    """A line of the user's as a few passages, which together have all of its words. They keep their punctuation."""
    words = list(_WORD.finditer(line))
    last = max(0, len(words) - _PASSAGE_WORDS)
    for start in (*range(0, last, _PASSAGE_WORDS), last) if words else ():
        yield line[words[start].start() : words[start : start + _PASSAGE_WORDS][-1].end()]


def _runs_of_words(line: bytes) -> Iterator[bytes]:
    """The words of a line of the model's, and each run of them that could be a passage."""
    words = _words(line)
    yield b" ".join(words)
    for start in range(len(words)):
        for length in range(1, min(_PASSAGE_WORDS, len(words) - start) + 1):
            run = b" ".join(words[start : start + length])
            if len(run) >= _SHORTEST_PART:
                yield run


def _is_commonplace(line: bytes, words: bytes) -> bool:
    return bool(_PREAMBLE.match(line)) or _COMMON_WORDS.issuperset(words.lower().split())


def _lines(content: bytes) -> set[bytes]:
    """The lines of a file. Dropping these bytes makes ASCII in UTF-16 read as it does in UTF-8."""
    return set(content.translate(None, b"\0\xfe\xff").splitlines())
