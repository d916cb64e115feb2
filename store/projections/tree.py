"""A session's entries as a tree. Nothing here recurses, since a tree is as deep as its session is long."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Raw

from inspan.bus.codec import encode
from inspan.bus.model.conversation import CustomMessage, UserMessage, text_of
from inspan.bus.model.entries import Entry, LabelEntry, ModelChangeEntry, ThinkingLevelEntry, read_entry, reply_in
from inspan.bus.model.models import ModelRef
from inspan.common.errors import InspanError
from inspan.store.projections.messages import entry_time, message_in

_WIDEST_GUIDE = 60  # of deeper branches, only the innermost are drawn

Parents = Mapping[str, str | None]
Choice = ModelRef | str | None  # a model, a thinking level, or neither


class Label(NamedTuple):
    """An entry's label, and when it was set."""

    text: str
    timestamp: str


class Pick(NamedTuple):
    """What picking an entry leads to: a new leaf, and perhaps a prompt to edit."""

    leaf: str | None
    text: str | None  # a prompt, to be offered for editing


class TreeRow(NamedTuple):
    """An entry's line in a drawing of the tree, which indents only where the tree branches."""

    entry: Entry
    guide: str  # such as `│  ├─ `


class Tree:
    """All the entries of a session, with their children and labels."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        """`entries` are in the order they were added."""
        self.entries = {entry.id: entry for entry in entries}
        self.labels = labels_of(self.entries.values())
        self.parents: Parents = {
            entry.id: entry.parent_id if entry.parent_id in self.entries else None for entry in self.entries.values()
        }
        self._children: dict[str | None, list[Entry]] = {}
        for entry in self.entries.values():
            self._children.setdefault(self.parents[entry.id], []).append(entry)
        for siblings in self._children.values():
            if len(siblings) > 1:
                siblings.sort(key=entry_time)

    @property
    def roots(self) -> Sequence[Entry]:
        """The entries that have no parent, or whose parent is missing."""
        return self.children(None)

    def children(self, entry_id: str | None) -> Sequence[Entry]:
        """An entry's children, oldest first."""
        return self._children.get(entry_id, ())

    def path(self, leaf: str | None) -> list[Entry]:
        return [self.entries[entry_id] for entry_id in lineage(self.parents, leaf)][::-1]

    def pick(self, entry_id: str) -> Pick:
        if entry_id not in self.entries:
            raise InspanError(f"The session has no entry {entry_id!r}.")
        leaf, text = pick_entry(self.entries[entry_id])
        return Pick(leaf if leaf in self.entries else None, text)  # an orphan's parent is missing

    def rows(self, shown: set[str] | None = None) -> Iterator[TreeRow]:
        """The lines of a drawing, depth first. With `shown`, any other entry's children take its place."""
        stack: list[tuple[Entry, str, str]] = []
        self._push(stack, self._nearest(None, shown), "")
        while stack:
            entry, guide, below = stack.pop()
            yield TreeRow(entry, guide)
            self._push(stack, self._nearest(entry.id, shown), below)

    def _nearest(self, parent: str | None, shown: set[str] | None) -> list[Entry]:
        found = []
        stack = list(self.children(parent))[::-1]
        while stack:
            entry = stack.pop()
            if shown is None or entry.id in shown:
                found.append(entry)
            else:
                stack += reversed(self.children(entry.id))
        return found

    @staticmethod
    def _push(stack: list[tuple[Entry, str, str]], siblings: list[Entry], indent: str) -> None:
        if len(siblings) == 1:
            stack.append((siblings[0], indent, indent))
        elif siblings:
            indent = indent[-_WIDEST_GUIDE:]
            stack.append((siblings[-1], indent + "└─ ", indent + "   "))
            stack += ((entry, indent + "├─ ", indent + "│  ") for entry in reversed(siblings[:-1]))


def pick_entry(entry: Entry) -> Pick:
    """Where the leaf goes when a user picks an entry: to the entry, or to the parent of a prompt."""
    text = prompt_in(entry)
    return Pick(entry.id if text is None else entry.parent_id, text)


def prompt_in(entry: Entry) -> str | None:
    """The text of an entry that, when picked, is written anew under its parent instead of being continued."""
    message = message_in(entry)
    return text_of(message.content) if isinstance(message, UserMessage | CustomMessage) else None


def labels_of(entries: Iterable[Entry]) -> dict[str, Label]:
    """The labels, by the id of the entry that is labelled. A label holds on every branch, and the last one wins."""
    latest = {entry.target_id: entry for entry in entries if isinstance(entry, LabelEntry)}
    return {target: Label(entry.label, entry.timestamp) for target, entry in latest.items() if entry.label}


def lineage(parents: Parents, leaf: str | None) -> Iterator[str]:
    """`leaf`, its parent, and so on up to the root."""
    while leaf is not None and leaf in parents:
        yield leaf
        leaf = parents[leaf]


def find_cycle(parents: Parents) -> str | None:
    """The id of an entry that is its own ancestor, if there is one."""
    reached_from: dict[str, str] = {}
    for start in _without_earlier_parent(parents):  # every cycle has one, and a sound file few
        if start in reached_from:
            continue
        for entry_id in lineage(parents, start):
            if entry_id in reached_from:
                if reached_from[entry_id] == start:
                    return entry_id
                break
            reached_from[entry_id] = start
    return None


def _without_earlier_parent(parents: Parents) -> Iterator[str]:
    earlier: set[str | None] = set()
    for entry_id, parent in parents.items():
        if parent not in earlier:
            yield entry_id
        earlier.add(entry_id)


def choice_in(entry: Entry) -> Choice:
    if reply := reply_in(entry):
        return ModelRef(reply.provider, reply.model) if reply.model else None
    if isinstance(entry, ModelChangeEntry):
        return ModelRef(entry.provider, entry.model_id)
    return entry.thinking_level if isinstance(entry, ThinkingLevelEntry) else None


def choices_in_force(latest_first: Iterable[Choice]) -> tuple[ModelRef | None, str | None]:
    """The model and the thinking level that hold at the end of a path."""
    model = thinking = None
    for choice in latest_first:
        if isinstance(choice, str):
            thinking = thinking or choice
        elif choice:
            model = model or choice
        if model and thinking:
            break
    return model, thinking


def tree_json(raws: Sequence[Raw]) -> bytes:
    """`[{entry, children, label?, labelTimestamp?}]`, with each entry as it is stored."""
    entries = [read_entry(raw) for raw in raws]
    tree = Tree(entries)
    raw_of = {entry.id: raw for entry, raw in zip(entries, raws, strict=True)}
    pieces = [b"["]
    levels = [iter(tree.roots)]
    while levels:
        entry = next(levels[-1], None)
        if entry is None:
            levels.pop()
            pieces.append(b"]}" if levels else b"]")
            continue
        label = tree.labels.get(entry.id)
        named = b',"label":%b,"labelTimestamp":%b' % (encode(label.text), encode(label.timestamp)) if label else b""
        comma = b"," if pieces[-1] == b"]}" else b""
        pieces.append(b'%b{"entry":%b%b,"children":[' % (comma, raw_of[entry.id], named))
        levels.append(iter(tree.children(entry.id)))
    return b"".join(pieces)
