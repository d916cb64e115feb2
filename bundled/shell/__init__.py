"""What plan mode and approvals know about a shell script. It is no extension itself.

parsing    a script as simple commands
programs   the programs that only read, and the options with which they do
reading    what a script reads, if it does nothing else
git        whether a repository would have git run a program
probing    the scripts that look at the files
"""
