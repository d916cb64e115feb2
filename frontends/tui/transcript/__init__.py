"""The conversation on the screen. Only what is visible is drawn.

drawing    a block of `shared.transcript` as lines, with `markdown`, `diffs` and `tools`
viewport   which lines are in view
widget     those lines on the screen, and the mouse
"""
