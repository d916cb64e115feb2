"""A session as a document for people.

parts      what the two formats say, and the line that stands for an entry in a tree
prose      the Markdown within replies, made safe for each
markdown   the current branch
page       every branch, as one HTML file
"""
