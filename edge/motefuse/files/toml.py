"""Reading a TOML file that a person wrote, with errors that say where it is wrong."""

import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from motefuse.errors import MotefuseError, suggest

MAX_TOML_BYTES = 4 << 20


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table of a TOML file. Unknown keys are refused."""


Kind = TypeVar("Kind", bound=Section)


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_TOML_BYTES + 1)
    if len(content) > MAX_TOML_BYTES:
        raise MotefuseError(f"{path} is over {MAX_TOML_BYTES >> 20} MB, the limit for a TOML file.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise MotefuseError(f"{path} is not a TOML file saved as UTF-8: {error}.") from error


def convert_section(table: object, kind: type[Kind], place: str) -> Kind:
    if isinstance(table, dict) and (unknown := [key for key in table if key not in kind.__struct_fields__]):
        raise MotefuseError(
            f"{place}: unknown key {unknown[0]!r}. {suggest(unknown[0], kind.__struct_fields__)}"
        )
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("$.", "")
        raise MotefuseError(f"{place}: {cause}.{_choices(kind, cause)}") from error


def _choices(kind: type[Section], cause: str) -> str:
    """A sentence with the values that the key in an error can have, if it has only a few."""
    for field in msgspec.structs.fields(kind):
        if get_origin(field.type) is Literal and cause.endswith(f"`{field.name}`"):
            return f" It can be: {', '.join(map(repr, get_args(field.type)))}."
    return ""
