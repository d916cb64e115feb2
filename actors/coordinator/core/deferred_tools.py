"""Which deferred tools are declared to the model.

A deferred tool is active like any other, but is declared only once a result has loaded it. It then stays in the
branch's system prompt. So what is loaded follows from the log, on each branch, across compactions and restarts.
"""

from msgspec.structs import replace

from inspan.actors.coordinator.core.run_context import ActiveTools
from inspan.store.projections.branch import Branch
from inspan.store.projections.system_prompt_patches import SystemPrompt

_MAX_DECLARED = 128  # OpenAI refuses more


def with_loaded_tools(tools: ActiveTools, branch: Branch) -> SystemPrompt:
    """The system prompt with the deferred tools that the branch has loaded. Past the limit, the earliest go."""
    prompt = tools.prompt
    deferred = tools.active.keys() - prompt.tools.keys()
    if not deferred:
        return prompt
    earlier = [name for name in branch.prompt.tools if name not in branch.loaded_tools]  # their results are gone
    loaded = [name for name in (*earlier, *branch.loaded_tools) if name in deferred]
    kept = loaded[max(0, len(prompt.tools) + len(loaded) - _MAX_DECLARED) :]
    return replace(prompt, tools=prompt.tools | {name: tools.active[name].tool.declaration for name in kept})
