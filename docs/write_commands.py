"""Write docs/commands.md from the commands' own help. `make docs` runs this."""

import re
from pathlib import Path

import click

from motefuse_deploy import flags
from motefuse_deploy.cli import motefuse

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
<!-- `make docs` writes this page from the commands' help. -->
# Commands

`motefuse COMMAND --help` says more about each. Results go to standard output, and progress to standard error.
A mistake gets one message and a non-zero exit status. Output files are replaced whole or not at all.
"""
SHARED = {
    "Broker flags": lambda command: flags.broker_flags(flags.cluster_flag(command)),
    "Log flags": flags.declare_log_flags,
}


def flag_line(option: click.Option, context: click.Context) -> str:
    spelling = ", ".join(option.opts)
    if not option.is_flag:
        spelling += " " + option.make_metavar(context).removesuffix(" RANGE")
    meaning = re.sub(r" +\[default: (.*)\]", r" Default: \1.", option.help or "")
    if option.required:
        meaning += " Required."
    if option.show_default and isinstance(default := option.default, str | int | float | tuple | list | Path):
        values = default if isinstance(default, tuple | list) else [default]
        if values:
            meaning += f" Default: {', '.join(map(str, values))}."
    if option.envvar:
        meaning += f" Variable: `{option.envvar}`."
    return f"- `{spelling}`: {meaning}"


def flag_lines(command: click.Command) -> list[str]:
    context = click.Context(command)
    return [flag_line(one, context) for one in command.params if isinstance(one, click.Option)]


def section(command: click.Command, shared: dict[str, list[str]]) -> str:
    usage = command.collect_usage_pieces(click.Context(command))[1:]
    text = f"`{' '.join(['motefuse', command.name, *usage])}`: {command.get_short_help_str(limit=200)}"
    lines = flag_lines(command)
    for title, group in shared.items():
        if group[0] in lines:
            text += f" It takes the [{title.lower()}](#{title.lower().replace(' ', '-')})."
            lines = [line for line in lines if line not in group]
    return "\n".join([f"## {command.name}\n", text, *([""] if lines else []), *lines, ""])


def page() -> str:
    shared = {title: flag_lines(click.command()(add(lambda: None))) for title, add in SHARED.items()}
    commands = [section(command, shared) for command in motefuse.commands.values()]
    groups = ["\n".join([f"## {title}\n", *lines, ""]) for title, lines in shared.items()]
    return "\n".join([INTRODUCTION, *commands, *groups])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
