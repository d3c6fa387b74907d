"""Running the real command line in this process."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

from motefuse_deploy.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


def attempt(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["motefuse", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    if isinstance(code, str):
        return Result(1, out.getvalue(), err.getvalue() + code)
    return Result(code, out.getvalue(), err.getvalue())


def motefuse(*arguments):
    result = attempt(*arguments)
    assert result.status == 0, result.err
    return result.out


def refusal(*arguments):
    result = attempt(*arguments)
    assert result.status != 0, result.out
    return result.err
