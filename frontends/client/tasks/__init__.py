"""Tasks, for every frontend. Nothing here attaches to a session, so all of it works beside an attached one.

listing    the list of tasks, once or live, and one task
starting   one task, or several on the same prompt
control    answering, steering, stopping and resuming
best_of    comparing the tasks that ran one prompt, and picking one
review     a task's last answer, and comments on the lines of its diff
"""
