"""A session as a document for people.

formats    chooses the format, and writes the file
prose      the Markdown within replies, made safe for each
markdown   the current branch
page       every branch, as one HTML file
"""
