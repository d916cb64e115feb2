"""The ways in which an editor can have its user log in."""

import os
import sys

from acp import schema

METHOD = "login"
_NAME = "Log in to a provider"


def methods(editor: schema.ClientCapabilities | None) -> list[schema.TerminalAuthMethod | schema.AuthMethodAgent]:
    """One method: `inspan login` in the editor's terminal if it has one, or else by hand."""
    if editor and editor.auth and editor.auth.terminal:  # it adds the arguments to those that it started us with
        return [schema.TerminalAuthMethod(id=METHOD, name=_NAME, args=["--login"], type="terminal")]
    method = schema.AuthMethodAgent(id=METHOD, name=_NAME, description="Run `inspan login` in a terminal.")
    if editor and (editor.field_meta or {}).get("terminal-auth"):  # how editors asked before the protocol had it
        method.field_meta = {
            "terminal-auth": {"command": os.path.abspath(sys.argv[0]), "args": ["login"], "label": _NAME}
        }
    return [method]
