"""One module for each command, named as the command is typed.

A command imports its implementation only when it runs. That keeps --help quick, and means that the head never
loads the trainer.
"""
