"""The commands. Each imports its code when it runs, so that the head never loads the trainer."""
