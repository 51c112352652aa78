"""Reading text, and writing files so that a crash never leaves half of one."""

import csv
import glob
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from spikeorder.base import kinds
from spikeorder.base.arrays import Array
from spikeorder.base.errors import FileError

PathLike: TypeAlias = str | os.PathLike[str]
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


def existing(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"a file's path is needed here, not a {type(path).__name__}")
    if not (found := Path(path)).exists():
        raise FileError(f"{path}: no such file")
    return found


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of those kinds at any depth, without hidden ones such as those that macOS adds."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def read_text(path: PathLike) -> str:
    try:
        return existing(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(f"{path}: not UTF-8 text; if it is text, save it as UTF-8") from None


def require_writable(path: PathLike) -> None:
    target = Path(path).resolve()
    folder = next(parent for parent in target.parents if parent.exists())
    if target.exists() and not target.is_file():
        raise FileError(f"{path}: cannot be written, as it is not a regular file")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FileError(f"{path}: cannot be written, as {folder} is not a writable folder")


def require_same_kind(path: PathLike, kind: str | None) -> None:
    held = kinds.kind_of(Path(path))
    if held not in (None, kind) and (held, kind) != (kinds.CHECKPOINT, kinds.MODEL):
        raise FileError(
            f"{path}: holds {held}, and is not replaced by {kind}; choose another output, or "
            "remove the file first"
        )


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Let SIGTERM run `finally` blocks, as Ctrl-C does, unless the program handles it itself."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def end(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is end:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only once the block has ended well, and only if
    that holds the same kind of thing.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".{target.stem}.{secrets.token_hex(4)}.part{target.suffix}")
    require_writable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with unwinding_on_sigterm():
        try:
            yield draft
            if target.exists():
                require_same_kind(path, kinds.kind_of(draft))
                shutil.copymode(target, draft)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def remove_drafts(path: PathLike) -> None:
    """Remove what `atomic(path)` left in a worker that was ended."""
    target = Path(path).resolve()
    pattern = f".{glob.escape(target.stem)}.{'[0-9a-f]' * 8}.part{glob.escape(target.suffix)}"
    for draft in target.parent.glob(pattern):
        draft.unlink(missing_ok=True)


def write_csv(path: PathLike, columns: Mapping[str, Array | list]) -> None:
    """Write a table in which no text can run as a spreadsheet formula."""
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        cells = [c if isinstance(c, list) else c.tolist() for c in columns.values()]
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows(zip(*(map(_inert, column) for column in cells), strict=True))


def _inert(cell: object) -> object:
    if not isinstance(cell, str) or not cell.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdecimal() and cell[0] in "+-" else f"'{cell}"
