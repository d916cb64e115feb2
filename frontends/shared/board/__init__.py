"""The board of tasks and the review of a diff, whatever draws them.

monitor    the live list of tasks, and when to ring
sections   the list in sections, with what needs the user first
labels     a task in words
actions    what can be done to a task in each state
new_task   what is typed to start one
preview    the end of a task's transcript, live
review     what a review shows, and its comments
"""
