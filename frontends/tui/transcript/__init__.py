"""The conversation on the screen. Only what is visible is drawn.

timeline   the log, as a list of `blocks`; a reply is cut into `pieces`, so that only its last one changes
drawing    a block as lines, with `markdown`, `highlight` and `tools`
viewport   which lines are in view
widget     those lines on the screen, and the mouse
"""
