"""Random files and random changes to them, for the property tests of rewind and apply."""

import os
import random
import re
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

LARGE_BYTES = (1 << 20) + 1  # over a `maxFileMegabytes` of 1
_ODD_NAME = "caf\udce9" if sys.platform == "linux" else "cafe"  # macOS allows only UTF-8
PLAIN = ("a", "b", "d", "d/x", "d/e/y", "d/e", "ü ber", "new\nline", _ODD_NAME, "-n/z", "inner/f")
TRACKED_BUT_IGNORED = "build/kept"
IGNORED = (".env", "d/run.log", "build/out", "build/deep/out")
RULES = (".env\n*.log\nbuild/\n", ".env\r\nbuild\r\n", "*.log\n/build/*\n", "")
FILE_MODES = (0o644, 0o644, 0o755, 0o600, 0o640, 0o700, 0o664)
FOLDER_MODES = (0o755, 0o700, 0o750)
# Each would change bytes or modes, or run a program, if git were asked about the folder.
GIT_SETTINGS = (
    "",
    "[core]\nautocrlf = true\nfileMode = false\nsymlinks = false\nignoreCase = true\n",
    '[filter "x"]\nclean = touch {canary}\nsmudge = touch {canary}\nrequired = true\n',
    "[core]\nfsmonitor = touch {canary}\nworktree = /nonexistent\nsparseCheckout = true\n",
)
ATTRIBUTES = ("* filter=x\n", "* text eol=crlf ident\n", "* working-tree-encoding=UTF-16\n")
_TOKEN = re.compile(rb"<\w+>")
_FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.symlink"}


def read_tree(root):
    """Every path but those in a `.git`, with its mode and its content or target."""
    found = {}
    pending = [""]
    while pending:
        folder = pending.pop()
        for entry in list(os.scandir(f"{root}/{folder}")):
            mode = entry.stat(follow_symlinks=False).st_mode
            if entry.name == ".git":
                continue
            if stat.S_ISDIR(mode):
                found[folder + entry.name] = (mode, b"")
                pending.append(f"{folder}{entry.name}/")
            elif stat.S_ISLNK(mode):
                found[folder + entry.name] = (stat.S_IFLNK, os.fsencode(os.readlink(entry.path)))
            elif stat.S_ISREG(mode):
                with open(entry.path, "rb") as file:
                    found[folder + entry.name] = (mode, file.read())
            else:
                found[folder + entry.name] = (mode, b"")
    return found


def differing(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def tokens(tree):
    """Each line that a `Changer` writes has a token of its own, by which it can be found wherever it has gone."""
    return {token for _, content in tree.values() for token in _TOKEN.findall(content, 0, 20_000)}


def make_repository(folder):
    """A `.git` to copy, whose index has an ignored file."""
    (folder / TRACKED_BUT_IGNORED).parent.mkdir(parents=True)
    (folder / TRACKED_BUT_IGNORED).touch()
    variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run("git init -q --template= && git add -A", shell=True, cwd=folder, env=variables, check=True)
    return {name: (folder / ".git" / name).read_bytes() for name in ("HEAD", "index", "config")}


def killed_midway(work, after_events, counts=lambda event: True):
    """Runs `work` in a child process that dies, with no cleaning up, at its Nth file operation that `counts`."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0, "the work failed before it was killed"
        return
    events = count()

    def die(event, _):
        if event in _FILE_EVENTS and counts(event) and next(events) >= after_events:
            os._exit(0)

    try:
        sys.addaudithook(die)
        work()
        os._exit(0)
    finally:
        os._exit(1)


class Changer:
    """Changes a folder as commands and people do. A change that makes no sense there fails, as a command would."""

    def __init__(self, root: Path, outside: Path, chance: random.Random, *, plain: bool = False):
        """If `plain`, every file can have a snapshot."""
        self.root = root
        self.log = []
        self._outside = outside
        self._chance = chance
        self._plain = plain
        self._names = (*PLAIN, TRACKED_BUT_IGNORED) if plain else (*PLAIN, TRACKED_BUT_IGNORED, *IGNORED)
        self._numbers = count(1)

    def populate(self, repository, canary):
        chance = self._chance
        for top in ("", "inner") if repository else ():
            if not top or chance.random() < 0.3:
                (self.root / top / ".git").mkdir(parents=True)
                settings = chance.choice(GIT_SETTINGS).format(canary=canary).encode()
                for name, content in repository.items():
                    (self.root / top / ".git" / name).write_bytes(content + settings * (name == "config"))
                (self.root / top / ".gitattributes").write_text(chance.choice(ATTRIBUTES))
        if not self._plain:
            (self.root / ".gitignore").write_text(RULES[0])
        for name in chance.sample(self._names, 7):
            with suppress(OSError):
                self._create(self.root / name)
        self.change(2)

    def change(self, times=1):
        usual = [self._create, self._edit, self._edit, self._append, self._remove, self._move, self._copy, self._chmod]
        rare = [self._link, self._hard_link, self._make_folder, self._replace]
        if not self._plain:
            rare += [self._enlarge, self._compress, self._move_in, self._change_rules, self._make_pipe]
        for _ in range(times):
            action = self._chance.choice(usual if self._chance.random() < 0.7 else rare)
            path = self.pick()
            self.log.append(f"{action.__name__} {path.relative_to(self.root)!s}")
            with suppress(OSError):
                action(path)

    def pick(self):
        """Never a pipe, nor a path through a link."""
        while True:
            name = self._chance.choice(self._names)
            path = self.root / name
            if not (any((self.root / each).is_symlink() for each in Path(name).parents[:-1]) or path.is_fifo()):
                return path

    def content(self):
        ending = self._chance.choice([b"\n", b"\n", b"\r\n", b"\0\n"])
        return b"".join(self._line(ending) for _ in range(self._chance.choice([0, 1, 7, 7, 7])))

    def _line(self, ending=b"\n"):
        number = next(self._numbers)
        return b"<t%d>%b%b" % (number, b"." * number, ending)  # so a rewrite within a tick of the clock has a new size

    def _other(self, path):
        other = self.pick()
        self.log[-1] += f" -> {other.relative_to(self.root)!s}"
        if other == path or other.is_symlink():
            raise OSError
        other.parent.mkdir(parents=True, exist_ok=True)
        return other

    def _read(self, path):
        if path.is_symlink():
            raise OSError
        return path.read_bytes()

    def _create(self, path):
        if not path.is_symlink():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.content())
            path.chmod(self._chance.choice(FILE_MODES))

    def _edit(self, path):
        lines = self._read(path).splitlines(keepends=True) or [b""]
        lines[self._chance.choice([0, -1, len(lines) // 2])] = self._line()
        path.write_bytes(b"".join(lines))

    def _replace(self, path):
        """As editors and `sed -i` do."""
        draft = path.with_name("draft")
        draft.write_bytes(self._line() + self._read(path))
        shutil.copymode(path, draft)
        draft.replace(path)

    def _append(self, path):
        path.write_bytes(self._read(path) + self._line())

    def _remove(self, path):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()

    def _move(self, path):
        path.lstat()
        path.replace(self._other(path))

    def _copy(self, path):
        content = self._read(path)
        self._other(path).write_bytes(content)

    def _chmod(self, path):
        if not path.is_symlink():
            path.chmod(self._chance.choice(FOLDER_MODES if path.is_dir() else FILE_MODES))

    def _link(self, path):
        with suppress(FileNotFoundError):
            self._remove(path)
        path.symlink_to(self._chance.choice(["nothing", self._outside]))

    def _hard_link(self, path):
        self._read(path)
        os.link(path, self._other(path))

    def _make_folder(self, path):
        path.unlink(missing_ok=True)
        path.mkdir(self._chance.choice(FOLDER_MODES), parents=True)

    def _make_pipe(self, path):
        os.mkfifo(path.with_name(self._chance.choice([".gitattributes", ".gitignore"])))

    def _enlarge(self, path):
        self._read(path)
        os.truncate(path, LARGE_BYTES + next(self._numbers))

    def _compress(self, path):
        content = self._read(path).replace(b"\0", b"").replace(b".", b"")
        with open(self._other(path), "xb") as file:
            file.write(content)
        path.unlink()

    def _move_in(self, path):
        if not os.path.lexists(path):
            old = self._outside / "old"
            old.write_bytes(b"<outside%d>\n" % next(self._numbers))
            os.utime(old, (10**9, 10**9))
            try:
                old.replace(path)
            finally:
                old.unlink(missing_ok=True)

    def _change_rules(self, _):
        (self.root / ".gitignore").unlink(missing_ok=True)
        (self.root / ".gitignore").write_text(self._chance.choice(RULES))
