"""The `recall` tool, with which a model reads what a compaction took out of its context."""

from inspan.bus.conversation import ToolDeclaration
from inspan.bus.tools import Tool

RECALL = Tool(
    ToolDeclaration(
        "recall",
        "Search or read the original messages of this conversation, including those that the summary replaced. "
        "Give `query` to find entries, then `id` to read one in full.",
        {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Words to look for"},
                "id": {"type": "string", "description": "An entry id from a search"},
                "offset": {"type": "integer", "description": "Characters to skip in a long entry"},
            },
        },
    ),
    snippet="Look up details of this conversation that its summary left out",
    guidelines=("If you need a detail from before the summary, use recall instead of guessing or asking again",),
    read_only=True,
)
