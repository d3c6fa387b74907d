"""The development tasks: real labelled logs, each with an earlier part to train on and a later one."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from measuring import shared


class Task(NamedTuple):
    train: list[Path]
    test: list[Path]
    ignore: list[str]

    def reversed(self) -> "Task":
        return Task(self.test, self.train, self.ignore)


def load_tasks() -> dict[str, Task]:
    listed = shared("data/tasks.toml")
    return {
        name: Task(
            *([listed.parent / file for file in task[part]] for part in ("train", "test")),
            task.get("ignore", []),
        )
        for name, task in tomllib.loads(listed.read_text()).items()
    }


def source_of(task: str) -> str:
    """The three water tasks come from one waterworks. Every other task has a source of its own."""
    return "water" if task.startswith("water") else task
