"""The browser frontend. Pages are rendered here, and a small script puts them on the screen.

launch     what `inspan web` does: listens, prints a link, and runs the `server`
access     who gets in: addresses, devices, the guard on each request, and the handshake
app        the HTTP routes, of which only the WebSocket carries any of the user's data
tab        one WebSocket: its page, the frames that keep it current, and its calls
protocol   the messages on that socket; `frames` works out what a tab is missing
services   what all tabs share: the open `sessions`, the `task_feed` and the `fleet_status`
pages      one class for each address, with its actions
render     HTML for Markdown, code, diffs, blocks, questions and charts
static     the script and the style sheet
"""
