"""`/context`: what fills the model's window, by kind and by largest item."""

from collections import Counter
from heapq import nlargest

from inspan.bus.model.conversation import ToolCall
from inspan.common.text import one_line
from inspan.frontends.client.session import Session
from inspan.frontends.shared.formatting import count
from inspan.frontends.shared.reports.table import Row, Table
from inspan.frontends.shared.transcript.blocks import ToolCallBlock
from inspan.frontends.shared.transcript.tool_summary import call_subject
from inspan.store.projections.context_usage import ContextPart, context_parts

_LARGEST = 8
_NOTE_COLUMNS = 44


async def session_context(session: Session) -> list[Table]:
    model = await session.model()
    return context_tables(context_parts(await session.branch()), model.context_window if model else None)


def context_tables(parts: list[ContextPart], window: int | None) -> list[Table]:
    total = sum(part.tokens for part in parts)
    if not total:
        return [Table("The context is empty until the first prompt.")]
    kinds: Counter[str] = Counter()
    for part in parts:
        kinds[part.kind] += part.tokens
    title = f"Context: {count(total)} of {count(window)} tokens ({total / window:.0%})" if window else "Context"
    by_kind = [Row(kind, (count(size), f"{size / total:.0%}"), size / total) for kind, size in kinds.most_common()]
    largest = nlargest(_LARGEST, parts, key=lambda part: part.tokens)
    items = [Row(part.kind, (count(part.tokens),), note=_description(part.about)) for part in largest]
    return [Table(title, by_kind), Table("Largest items", items)]


def _description(about: str | ToolCall) -> str:
    if isinstance(about, ToolCall):
        subject = call_subject(ToolCallBlock("", about.name, about.arguments))
        about = f"{about.name} {''.join(text for text, _ in subject)}"
    return one_line(about, _NOTE_COLUMNS)
