"""The manual's links hold, and its reference pages agree with the code."""

import re
import runpy
from pathlib import Path

import msgspec.inspect

from motefuse.site.schema import Site

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
FOLDERS = ("firmware", "edge", "trainer", "deploy", "benchmarks", "tests")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays within the repository."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield page.parent / (path or page.name), anchor


def keys_of(schema):
    if isinstance(schema, msgspec.inspect.StructType):
        return set().union(*({field.encode_name} | keys_of(field.type) for field in schema.fields))
    if isinstance(schema, msgspec.inspect.UnionType):
        return set().union(*map(keys_of, schema.types))
    if isinstance(schema, msgspec.inspect.DictType):
        return keys_of(schema.value_type)
    return set()


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(DOCS.glob("*.md")) <= {target for target, _ in links(ROOT / "README.md")}


def test_every_page_that_the_code_names_exists():
    sources = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    named = {name for path in sources for name in re.findall(r"docs/([\w-]+\.md)", path.read_text("utf-8"))}
    assert named and named <= {page.name for page in DOCS.glob("*.md")}


def test_the_page_of_commands_is_current():
    current = runpy.run_path(str(DOCS / "write_commands.py"))["page"]()
    assert (DOCS / "commands.md").read_text(encoding="utf-8") == current, "run `make docs`"


def test_every_key_of_the_site_file_is_in_the_manual():
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    keys = keys_of(msgspec.inspect.type_info(Site))
    assert {"period_seconds", "alarm_above", "debounce_ms"} <= keys
    assert {key for key in keys if not re.search(rf"`\[?{key}\b|\b{key} = ", text)} == set()
