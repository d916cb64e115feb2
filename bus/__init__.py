"""What the processes say to each other, and how it gets there.

codec        structs as JSON
model        the data that is logged and sent
transport    frames, sockets and the event loop
messages     the requests and notifications
call_ledger  at-most-once delivery of calls to a worker
hunks        the text of a unified diff as structs
remote       the same bus between machines
"""

VERSION = "0.2.0"
