"""Pi's ids of actions, present and former, where they are not ours."""

from collections.abc import Container

_PREFIXES = ("tui.editor.", "tui.input.", "app.", "app.session.")  # a former id is often the end of the present one
_RENAMED = {
    **{
        f"tui.altScreen.{name}": f"app.transcript.{name}"
        for name in ("pageUp", "pageDown", "top", "bottom", "previousPrompt", "nextPrompt", "search")
    },
    **{
        f"select{name[0].upper()}{name[1:]}": f"tui.select.{name}"
        for name in ("up", "down", "pageUp", "pageDown", "confirm", "cancel")
    },
    "cycleModelBackward": "app.model.cycleBackward",
    "cycleModelForward": "app.model.cycleForward",
    "cycleThinkingLevel": "app.thinking.cycle",
    "deleteSession": "app.session.delete",
    "dequeue": "app.message.dequeue",
    "expandTools": "app.tools.expand",
    "externalEditor": "app.editor.external",
    "followUp": "app.message.followUp",
    "newSession": "app.session.new",
    "pasteImage": "app.clipboard.pasteImage",
    "renameSession": "app.session.rename",
    "selectModel": "app.model.select",
    "toggleThinking": "app.thinking.toggle",
    "treeEditLabel": "app.tree.editLabel",
}


def action_id(written: str, known: Container[str]) -> str | None:
    """Our id of the action that `keybindings.json` names, if there is one."""
    candidates = (written, _RENAMED.get(written, ""), *(prefix + written for prefix in _PREFIXES))
    return next((each for each in candidates if each in known), None)
