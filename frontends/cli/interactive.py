"""Starts the terminal UI on the session that the flags ask for."""

import os
from functools import partial

from msgspec.structs import replace

from inspan.common.agent_dir import AgentDir
from inspan.frontends import tui
from inspan.frontends.cli.flags import Flags
from inspan.frontends.cli.from_pi.offer import offer_import
from inspan.frontends.cli.open_session import open_session, save_to_session_dir
from inspan.frontends.shared.prompt_input import read_messages


def run_interactive(agent_dir: AgentDir, flags: Flags) -> int:
    """Returns the exit status. With `--resume`, the UI starts on a blank session and shows its picker."""

    async def pick_session(ui: tui.StartupUi) -> None:
        if chosen := await ui.choose_session():
            session = await open_session(ui.session.connection, replace(flags, resume=False, session=chosen))
            await ui.show_session(session)
        else:
            ui.exit()

    if "INSPAN_JOIN" not in os.environ:
        offer_import(agent_dir)
    first_flags = replace(flags, resume=False, name=None) if flags.resume else flags
    return tui.run(
        agent_dir,
        partial(open_session, flags=first_flags),
        read_messages(flags.words, piped=False),
        first=pick_session if flags.resume else None,
        last=partial(save_to_session_dir, flags=flags),
        api_key=flags.api_key,
        theme=flags.use_theme,
    )
