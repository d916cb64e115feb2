"""One class for each address. A page loads what it shows, renders it, and has the actions of its buttons and forms.

routes         the table of addresses
base           what every page is, and how an action is declared
task_actions   the actions on a task, which several pages have
session_base   what the pages of one session share: the session, and a header with a tab for each
live           those of them that read more than its state, and read it again as it goes on
"""
