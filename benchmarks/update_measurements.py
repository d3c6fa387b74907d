"""Run the benchmarks, and put their tables into docs/measurements.md.

    python benchmarks/update_measurements.py [NAME]...

A script in a sub-folder is named with it, as in emulated_board/awake.

Each script's section of the page starts with an HTML comment that names the script, and the tables that the
script prints replace that section's. The page's first table repeats each figure that is in bold. A script
that fails or is skipped leaves its section as it was, and the others still run.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from measuring import SKIPPED, table

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "measurements.md"
SECTION = re.compile(r"(?s)<!-- benchmarks/(?P<name>[\w/]+)\.py -->.*?(?=<!-- benchmarks/|\Z)")
TABLES = re.compile(r"(?m)^\|.*\n(?:\n?\|.*\n)*")  # with nothing but empty lines between them
HEADING = re.compile(r"(?m)^## (.*)")
MAIN_FIGURE = re.compile(r"(?m)^\| \*\*(.*?)\*\* \| (.*) \| (.*) \| (.*) \|$")


def with_tables(text: str, tables: str) -> str:
    return TABLES.sub(lambda _: tables, text, count=1)


def with_section(page: str, name: str, tables: str) -> str:
    return SECTION.sub(lambda one: with_tables(one[0], tables) if one["name"] == name else one[0], page)


def with_main_figures(page: str) -> str:
    rows = []
    for section in SECTION.finditer(page):
        for name, value, beside, target in MAIN_FIGURE.findall(section[0]):
            anchor = re.sub(r"[^\w -]", "", HEADING.findall(section[0])[0]).lower().replace(" ", "-")
            rows.append(
                {"figure": f"[{name}](#{anchor})", "value": value, "beside": beside, "target": target}
            )
    return with_tables(page, table(rows)) if rows else page


def regenerate(name: str) -> bool:
    """Return whether the script either gave its tables or was skipped."""
    print(f"Running {name}", file=sys.stderr)
    # Any script may import `measuring`, and the emulated board from the tests.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (HERE, HERE.parent / "tests")))}
    started, command = time.monotonic(), [sys.executable, HERE / f"{name}.py"]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment)
    print(
        f"{name} ended with status {run.returncode} in {time.monotonic() - started:.0f} s.", file=sys.stderr
    )
    if run.returncode or not (tables := TABLES.findall(run.stdout)):
        print(run.stdout, end="", file=sys.stderr)
        return run.returncode == SKIPPED
    page = with_section(PAGE.read_text("utf-8"), name, "\n".join(tables))
    PAGE.write_text(with_main_figures(page), "utf-8")
    return True


def main(names: list[str]) -> None:
    known = SECTION.findall(PAGE.read_text("utf-8"))
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"The page has no section for {', '.join(unknown)}. It has {', '.join(known)}.")
    if failed := [name for name in names or known if not regenerate(name)]:
        sys.exit(f"These failed, and their tables are as they were: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
