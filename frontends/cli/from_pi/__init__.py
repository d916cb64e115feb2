"""`inspan import --from-pi`. It never changes a file of Pi's or a value of ours, so it can be run again.

command       the steps, in order
pi_folder     where Pi keeps its files
migration     the two folders, and the report of what was brought and what was left
config_files  models.json, auth.json, mcp.json, keybindings.json and trust.json
settings      settings.json, with the paths that it lists
packages      what Pi's packages have besides code
resources     instructions, skills, templates and themes
copying       files, folders and links
offer         the question on the first run
"""
