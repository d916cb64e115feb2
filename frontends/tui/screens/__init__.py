"""Full screens, which take the place of the transcript and the editor. Dialogs open under them.

base         what every screen has, and the stack of those that are open
board        all tasks, with the details of one
review       a diff to read and comment on
compare      the tasks of one best-of, side by side
panel        the widget that shows one, and the keys under it
task_lines   the parts of a task that all three draw
"""
