"""The shape of the source tree, which keeps it easy to find one's way in."""

from collections import Counter
from pathlib import Path

import grimp

from motefuse_deploy.cli import motefuse

ROOT = Path(__file__).parents[1]
COMMANDS = ROOT / "deploy" / "motefuse_deploy" / "commands"
FOLDERS = ("firmware", "edge", "trainer", "deploy", "tests", "benchmarks")
PACKAGES = ("motefuse_node", "motefuse", "motefuse_trainer", "motefuse_deploy")
MOST_MODULES = 20


def test_no_folder_but_commands_is_crowded():
    modules = Counter(path.parent for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    assert {folder for folder, count in modules.items() if count > MOST_MODULES} == {COMMANDS}


def test_each_command_is_in_the_file_of_its_name():
    homes = {name: command.callback.__module__ for name, command in motefuse.commands.items()}
    assert homes == {path.stem: f"motefuse_deploy.commands.{path.stem}" for path in COMMANDS.glob("[!_]*.py")}


def test_no_two_source_files_import_each_other():
    # grimp also sees the imports inside functions and under TYPE_CHECKING.
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    mutual = {
        (importer, imported)
        for importer in graph.modules
        for imported in graph.find_modules_directly_imported_by(importer)
        if importer < imported and graph.direct_import_exists(importer=imported, imported=importer)
    }
    assert mutual == set()
