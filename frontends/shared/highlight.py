"""Code as spans. Pygments loads a language the first time that one is seen."""

from functools import lru_cache
from typing import Any

from inspan.frontends.shared.spans import Span

# Some lexers take quadratic time.
_MAX_CHARACTERS = 30_000
_MAX_COLUMNS = 1000
_ROLES = {
    "Comment": "muted italic",
    "Comment.Preproc": "keyword",
    "Keyword": "keyword",
    "Operator.Word": "keyword",
    "Keyword.Type": "type",
    "Keyword.Constant": "number",
    "Literal.String": "string",
    "Literal.Number": "number",
    "Name.Function": "name",
    "Name.Tag": "name",
    "Name.Class": "type",
    "Name.Builtin": "type",
    "Name.Decorator": "number",
    "Name.Attribute": "type",
    "Generic.Heading": "heading",
    "Generic.Inserted": "success",
    "Generic.Deleted": "error",
    "Generic.Subheading": "accent",
}


def highlighted(code: str, language: str) -> list[Span]:
    """Code as spans with syntax roles. `language` is its name, or a file's extension."""
    if len(code) > _MAX_CHARACTERS or max(map(len, code.split("\n"))) > _MAX_COLUMNS:
        return [(code, "")]
    lexer = _lexer(language.lower()) if language else None
    if not lexer:
        return [(code, "")]
    spans: list[Span] = []
    for _, token, text in lexer.get_tokens_unprocessed(code + "\n"):
        role = _role(token)
        if spans and (spans[-1][1] == role or text.isspace()):
            spans[-1] = (spans[-1][0] + text, spans[-1][1])
        else:
            spans.append((text, role))
    if "".join(text for text, _ in spans) != code + "\n":  # a few lexers drop what they do not expect
        return [(code, "")]
    return [*spans[:-1], (spans[-1][0][:-1], spans[-1][1])]


def language_of(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[2]


@lru_cache(maxsize=64)
def _lexer(language: str) -> Any:
    from pygments.lexers import find_lexer_class, get_all_lexers

    known = list(get_all_lexers(plugins=False))  # looking for plug-ins would read every installed package
    names = [name for name, aliases, _, _ in known if language in aliases]
    names += [name for name, _, patterns, _ in known if f"*.{language}" in patterns]
    lexer_class = find_lexer_class(names[0]) if names else None
    return lexer_class() if lexer_class else None


@lru_cache(maxsize=256)
def _role(token: tuple[str, ...]) -> str:
    names = (".".join(token[:size]) for size in range(len(token), 0, -1))
    return next((_ROLES[name] for name in names if name in _ROLES), "")
