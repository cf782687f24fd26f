"""The two ways dpdgen refuses. Each message names the cause and the remedy."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class DpdgenError(Exception):
    """Base of all errors that a user can act on."""

    exit_status = 2


class InputError(DpdgenError):
    """Bad input, or a missing outside tool."""


class CheckError(DpdgenError):
    """A check failed, or a budget or target cannot be met."""

    exit_status = 1


def is_file(path: Path) -> bool:
    """`Path.is_file` takes a path that the system refuses for a missing one. This raises the refusal."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError, NotADirectoryError:
        return False


@contextmanager
def path_errors(written: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Turn what the system says of a path into one message. As a decorator, it guards a whole command.

    `written` is the result that the block writes, which is named in place of any temporary file.
    """
    try:
        yield
    except OSError as error:
        if written is not None:
            raise InputError(f"Cannot write {written}: {error.strerror}. Choose another place.") from error
        if error.filename is None:
            raise
        raise InputError(f"Cannot use {error.filename}: {error.strerror}. Check the path.") from error
