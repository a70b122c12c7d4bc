"""Writing to the user: stdout is kept for results, and other people's text stays text."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

import click
from click import style

__all__ = ["err", "out", "printable", "release_stdout", "reserve_stdout", "stdout", "style"]

# Control characters other than tab and newline, and the overrides that reorder what is displayed.
_UNPRINTABLE = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_reserved: list[TextIO] = []


def reserve_stdout() -> None:
    """Send whatever tools and their child processes print to stderr, from now on."""
    _reserved.append(os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace"))
    os.dup2(2, 1)
    sys.stdout = sys.stderr


def release_stdout() -> None:
    """Discard all further output, once its reader has gone."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stdout().fileno())


def stdout() -> TextIO:
    return _reserved[0] if _reserved else sys.stdout


def _colour() -> bool | None:
    return False if os.environ.get("NO_COLOR") else None


def out(text: str = "", *, newline: bool = True) -> None:
    click.echo(text, stdout(), nl=newline, color=_colour())


def err(text: str = "", *, newline: bool = True) -> None:
    # A reader of our notes that went away is no reason to abandon a run.
    with suppress(BrokenPipeError):
        click.echo(text, sys.stderr, nl=newline, color=_colour())


def printable(text: str, escape: Callable[[str], str] = lambda character: ascii(character)[1:-1]) -> str:
    return _UNPRINTABLE.sub(lambda match: escape(match[0]), text)
