import click
import pytest

from command import motefuse
from motefuse_deploy import cli


@pytest.mark.parametrize("name", cli.motefuse.commands)
def test_help_explains_every_flag(name):
    assert motefuse(name, "--help").startswith(f"Usage: motefuse {name} ")
    flags = [one for one in cli.motefuse.commands[name].params if isinstance(one, click.Option)]
    assert [flag.name for flag in flags if not flag.help or flag.help.startswith("[default")] == []
