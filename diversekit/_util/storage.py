"""What all stored files share: a format header, atomic writes and clear errors."""

import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from ..errors import DiversekitError, StorageError

StrPath: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 2**30


@contextmanager
def file_errors(path: StrPath, action: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a `StorageError` that names it."""
    try:
        yield
    except DiversekitError:
        raise
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise StorageError(f"Cannot {action} {path}: {reason}.") from error
    except (ValueError, RecursionError) as error:
        raise StorageError(f"Cannot {action} {path}: {error!s:.400}") from error


def check_size(path: StrPath, size: int) -> None:
    """Refuse a file that is too large to hold in memory whole."""
    if size > MAX_FILE_BYTES:
        raise StorageError(f"{path} is over the limit of 1 GiB for one file. Split it.")


def read_text(path: StrPath) -> str:
    """Read a whole UTF-8 file, refusing one that is too large to hold."""
    with file_errors(path, "read"):
        check_size(path, os.path.getsize(path))
        return Path(path).read_text(encoding="utf-8-sig")


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Write a file so that a kill or a full disk leaves the old content or the new."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    with file_errors(path, "write"):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                if target.exists():  # A private file stays private.
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(path: StrPath, content: str | bytes | Iterable[str]) -> None:
    """Replace a file in one step."""
    with replacing(path) as file:
        for part in [content] if isinstance(content, str | bytes) else content:
            file.write(part.encode() if isinstance(part, str) else part)


def beside(path: StrPath, role: str) -> Path:
    """The hidden file that goes with `path`, such as its lock."""
    return Path(path).with_name(f".{Path(path).name}.{role}")


def format_header(kind: str, version: int) -> dict[str, object]:
    """The fields that open a stored file."""
    return {"format": f"diversekit.{kind}", "version": version}


def check_format(header: object, kind: str, version: int, path: StrPath) -> None:
    """Refuse a file of another kind, or one that a newer release wrote."""
    if not isinstance(header, dict) or header.get("format") != f"diversekit.{kind}":
        raise StorageError(f"{path} is not a diversekit {kind} file.")
    if header.get("version") not in range(1, version + 1):
        raise StorageError(
            f"{path} has format version {header.get('version')!r}, and this release reads "
            f"up to version {version}. Upgrade diversekit."
        )


def write_document(path: StrPath, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write a JSON file that opens with its format."""
    write_atomically(path, json.dumps(format_header(kind, version) | content, indent=1) + "\n")


def read_document(path: StrPath, kind: str, version: int) -> dict[str, Any]:
    """Read what `write_document` wrote, with this `version` or an earlier one."""
    with file_errors(path, "read"):
        content: dict[str, Any] = json.loads(read_text(path))
    check_format(content, kind, version, path)
    return content
