"""A session as a document for people.

parts      what the two formats say, and the line that stands for an entry in a tree
markdown   the current branch
page       every branch, as one HTML file
"""
