"""The bus between machines. Nothing here is imported until a fleet listens or a process joins one.

access   who may come in: keys, their roles, and the tokens that carry them
rights   what each role may say
door     listens for other machines, and passes on to a hub what their role allows
link     dials a door
joining  what an executor is told when it is started on another machine
"""
