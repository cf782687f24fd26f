"""Writing results: whole or not at all, and only over an earlier result of the same kind.

A hidden listing names a result's kind and the digests of its files. A folder has one inside it, and a single file
has one beside it, unless its format carries dpdgen's mark.

A folder's new files are staged inside it. Staging their listing commits them: from then on, whichever command
opens the folder moves them into place. Nothing that the listings do not name is ever read, copied or moved.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, TypeAdapter, ValidationError

from dpdgen.errors import InputError, is_file, path_errors
from dpdgen.stopping import ENDING, ending_with

type FolderKind = Literal["design", "search", "bench"]
type Files = Mapping[str, str | bytes]

_HIDDEN = ".dpdgen-"
LISTING, _LOCK, _STAGED = f"{_HIDDEN}files.json", f"{_HIDDEN}lock", f"{_HIDDEN}staged"
_BESIDE, _MANIFEST = ".{}.dpdgen", "manifest.json"
# Version 0.1 listed digests only, and let a bench or a search share a design's folder. The first match decides.
_TELLTALES = {"conditions.json": "bench", "pareto.csv": "search", _MANIFEST: "design"}


class _Listing(BaseModel):
    kind: str
    files: dict[str, str] = {}

    def store(self, path: Path) -> None:
        _store(path, self.model_dump_json(indent=1))


_STORED: TypeAdapter[_Listing | dict[str, str]] = TypeAdapter(_Listing | dict[str, str])


def _read_listing(path: Path) -> _Listing | None:
    if not is_file(path):
        return None
    try:
        found = _STORED.validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is damaged, so dpdgen cannot tell its own files. Choose another place.") from None
    if isinstance(found, dict):  # a search lists nothing until it ends
        found = _Listing(kind=next((kind for name, kind in _TELLTALES.items() if name in found), "search"), files=found)
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in found.files):
        raise InputError(f"{path} names files outside its folder. Choose another place.")
    return found


def _listed(folder: Path) -> dict[str, str]:
    listing = _read_listing(folder / LISTING)
    return listing.files if listing else {}


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def _bytes(data: str | bytes) -> bytes:
    return data.encode(errors="replace") if isinstance(data, str) else data


def _digest(data: str | bytes) -> str:
    return hashlib.sha256(_bytes(data)).hexdigest()


def _free_name(before: object, after: str = "") -> Path:
    return next(path for n in count(1) if not os.path.lexists(path := Path(f"{before}-{n}{after}")))


def _store(path: Path, data: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(f"{_HIDDEN}{secrets.token_hex(6)}.tmp")
    try:
        with new.open("wb") as file:
            file.write(_bytes(data))
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


def _writable_home(path: Path) -> Path:
    """The nearest folder above `path` that exists."""
    home = next(parent for parent in path.parents if os.path.lexists(parent))
    if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {home} is not a writable folder. Choose another place.")
    return home


def refuse_overwriting(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse a command that would write over one of its own inputs, under any name or link."""
    written = {_real(output) for output in outputs}
    for source in inputs:
        if _real(source) in written:
            raise InputError(f"{source} is an input of this command, and would be lost. Choose another output.")


def keep_earlier(source: object, target: Path | str) -> None:
    """If `source` is a path to the file `target`, which is about to be replaced, copy that to NAME.earlier-N.SUFFIX."""
    if isinstance(source, str | os.PathLike) and _real(os.fspath(source)) == (path := _real(target)):
        with path_errors(path):
            _store(_free_name(path.with_suffix(".earlier"), path.suffix), path.read_bytes())


def check_file(path: Path, kind: str, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Refuse now what `write_file` would refuse, before long work is spent on it."""
    with path_errors(path):
        path = _real(path)
        _writable_home(path)
        for folder in path.parents:
            result = _read_listing(folder / LISTING) if os.access(folder / LISTING, os.R_OK) else None
            if result and path.relative_to(folder).as_posix() in result.files:
                raise InputError(f"{path} is part of the {result.kind} in {folder}. Choose another name.")
        if is_file(path):
            listing = None if is_ours else _read_listing(path.with_name(_BESIDE.format(path.name)))
            is_listed = listing and listing.kind == kind and _digest(path.read_bytes()) in listing.files.values()
            if is_listed or path.stat().st_size == 0 or (is_ours and is_ours(path)):
                return
        if os.path.lexists(path):
            raise InputError(
                f"{path} exists, and is not a {kind} as dpdgen wrote it. Remove it or choose another name."
            )


def write_file(path: Path, data: str | bytes, kind: str, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Write one file. `kind` names it in messages; `is_ours` recognises a format that carries dpdgen's mark."""
    check_file(path, kind, is_ours)
    with path_errors(path := _real(path)):
        if not is_ours:  # a kill leaves the old file or the new one, and either must be known as ours
            digests = {"new": _digest(data)} | ({"old": _digest(path.read_bytes())} if path.exists() else {})
            _Listing(kind=kind, files=digests).store(path.with_name(_BESIDE.format(path.name)))
        _store(path, data)


def _finish(folder: Path) -> None:
    """Move committed files into place, and drop any that were only staged. A kill here is mended by another call."""
    staged = folder / _STAGED
    if new := _read_listing(staged / LISTING):
        old = _listed(folder)
        # No command takes a folder without its manifest for a design, so that goes first and comes back last.
        arriving = sorted((name for name in new.files if (staged / name).exists()), key=_MANIFEST.__eq__)
        for name in (*reversed(arriving), *(old.keys() - new.files.keys())):
            if (path := folder / name).is_file() and _digest(path.read_bytes()) != old.get(name):
                path.rename(_free_name(f"{path}.edited"))
            elif path.is_file() and (name == _MANIFEST or name not in new.files):
                path.unlink()
        for name in (*arriving, LISTING):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(folder / name)
    if staged.exists():
        shutil.rmtree(staged)


def _check_kind(folder: Path, kind: FolderKind) -> None:
    listing = _read_listing(folder / _STAGED / LISTING) or _read_listing(folder / LISTING)
    if listing and listing.kind != kind:
        raise InputError(
            f"{folder} holds a {listing.kind} result, which a {kind} may not replace. Choose another folder."
        )
    if listing or not os.path.lexists(folder):
        return
    if not folder.is_dir() or any(not path.name.startswith(_HIDDEN) for path in folder.iterdir()):
        raise InputError(f"{folder} exists, and dpdgen did not make it. Choose a new or empty folder.")


@contextmanager
def holding(folder: Path | str, kind: FolderKind) -> Iterator[None]:
    """Keep other commands out of a result folder. Holds may nest. A folder that gets no result is removed again.

    A search's workers hold their common folder only briefly, so they wait. Any other command is refused.
    """
    release = ExitStack()
    with ending_with(release.close, ENDING):
        with path_errors(folder):
            folder = _real(folder)
            _check_kind(folder, kind)
            _writable_home(folder / _LOCK)
            for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
                release.callback(_tidy, missing.rmdir)
            lock = FileLock(folder / _LOCK, is_singleton=True)
            try:
                release.enter_context(lock.acquire(timeout=-1 if kind == "search" else 0))
            except Timeout:
                raise InputError(f"Another dpdgen is at work in {folder}. Wait, or choose another folder.") from None
            if lock.lock_counter == 1:  # the outermost hold
                release.callback(_tidy, (folder / _LOCK).unlink)  # while held; filelock notices, and locks a new one
            _check_kind(folder, kind)  # the last holder may have left a result
            _finish(folder)
        yield


def _tidy(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


def open_design(folder: Path) -> None:
    """Before a design is read: finish the commit of a command that was killed."""
    if (folder / _STAGED / LISTING).exists():
        with holding(folder, "design"):
            return


def folder_contents(folder: Path) -> dict[str, bytes]:
    """dpdgen's own files in a design folder."""
    open_design(folder)
    return {name: (folder / name).read_bytes() for name in _listed(folder)}


def _check_place(folder: Path, name: str, is_listed: bool) -> None:
    """Refuse what would stop a commit half-way."""
    path = folder / name
    if os.path.lexists(path) and not (is_listed and path.is_file()):
        raise InputError(f"dpdgen did not make {name} in the output folder. Move it away first.")
    for inner in Path(name).parents[:-1]:
        if nested := _read_listing(folder / inner / LISTING):
            raise InputError(f"{folder / inner} holds a {nested.kind} result of its own. Move it away first.")
    if _writable_home(path).stat().st_dev != folder.stat().st_dev:
        raise InputError(f"{path.parent} lies on another disk than {folder}. Make it a plain folder.")


def update_folder(folder: Path, kind: FolderKind, files: Files, remove: Iterable[str] = ()) -> None:
    """Write and remove some files of a result, all or none. An edited one is kept as NAME.edited-N."""
    with holding(folder, kind), path_errors(folder):
        folder = _real(folder)
        listed, staged = _listed(folder), folder / _STAGED
        for name in files:
            _check_place(folder, name, name in listed)
        for name in remove:
            if listed.pop(name, None) and (folder / name).is_file():
                _check_place(folder, name, is_listed=True)
        with ending_with(partial(_finish, folder), ENDING):
            for name, data in files.items():
                _store(staged / name, data)
                listed[name] = _digest(data)
            _Listing(kind=kind, files=dict(sorted(listed.items()))).store(staged / LISTING)


def replace_folder(folder: Path, files: Files) -> None:
    """Make `files` the whole design in `folder`. Files that a user added stay as they are."""
    with holding(folder, "design"):
        update_folder(folder, "design", files, remove=_listed(folder).keys() - files.keys())
