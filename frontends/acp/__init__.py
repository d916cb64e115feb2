"""An editor as one more frontend, over the Agent Client Protocol on stdin and stdout.

transport     messages on stdin and stdout
agent         the protocol's requests
auth          how the editor has its user log in
session       one session that the editor has open: its updates, in order, and its questions
updates       events and messages as the protocol's updates
permissions   questions as its permission requests
content       what the editor sends, as a prompt and as MCP servers
"""
