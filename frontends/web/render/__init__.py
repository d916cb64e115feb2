"""Pure functions from data to HTML. htpy escapes all text, so only `text.py` makes markup of a string.

text         spans, code and Markdown
widgets      icons, buttons, headers and the like
diffs        a diff's rows, in one column or side by side
blocks       the blocks of a transcript
questions    an extension's question, as a form
composer     the editor, and what stands around it
tasks        a task's row and its buttons
navigation   the sidebar, which on a phone is a tab bar
charts       bars and tables of figures
"""
