"""Files on a disk or in an object store, behind the few operations that the readers need.

A *location* is an absolute local path or a URL such as `s3://bucket/key`.
"""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import unquote

from labelsieve.errors import InputError, NotFoundError
from labelsieve.limits import LIMITS, check_limit

T = TypeVar("T")
R = TypeVar("R")
PathLike = str | os.PathLike[str]

OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "memory")
_EXTRAS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
_UNDECODABLE = re.compile("[\ud800-\udfff]")
_DOWNLOADS_AT_ONCE = 32


class Listing(NamedTuple):
    """The names in one folder."""

    folders: list[str]
    files: list[str]


def printable(name: str) -> str:
    """A file name as valid Unicode: a byte that is not UTF-8 becomes `%E9`, as in a URL."""
    if name.isascii():
        return name
    return _UNDECODABLE.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", name)


def attempt(step: Callable[[T], R], value: T | InputError) -> R | InputError:
    """`step(value)`, or why there is none, so that one bad image fails alone."""
    try:
        return value if isinstance(value, InputError) else step(value)
    except InputError as error:
        return error


def within_limit(image: bytes) -> bytes:
    """An image's bytes. Raises `LimitError` if they are too many."""
    check_limit("image_bytes", len(image))
    return image


def is_remote(location: str) -> bool:
    """Whether a location is in an object store."""
    return location.partition("://")[0] in OBJECT_STORES and "://" in location


def locate(path: PathLike) -> str:
    """What a user typed as a location that means the same from any working directory."""
    text = os.fspath(path)
    scheme, is_url, rest = text.partition("://")
    if not text or "\0" in text:
        raise InputError(f"{text!r} is not a path")
    if not is_url:
        return _without_dots(Path(os.path.expanduser(text)).absolute())  # noqa: PTH111
    if scheme == "file":
        return locate(unquote(rest, errors="surrogateescape"))
    if scheme not in OBJECT_STORES or "::" in rest:
        raise InputError(
            f"{printable(text)} is not a path, an s3:// URL or a gs:// URL: download the data first"
        )
    return f"{scheme}://{posixpath.normpath('/' + rest.lstrip('/'))[1:]}"


def _without_dots(path: Path) -> str:
    # Only the file system knows where `..` leads from a symbolic link.
    return os.path.realpath(path) if ".." in path.parts else str(path)


def portable(location: str) -> str:
    """A location as text that JSON and protobuf accept, and that `locate` turns back."""
    return location if printable(location) == location else Path(location).as_uri()


def join(folder: str, path: str) -> str:
    """The location of `path`, which may be relative to `folder`, absolute or a URL."""
    if "://" in path:
        return locate(path)
    if is_remote(folder):
        return locate(f"{folder}/{path}")
    return posixpath.join(folder, path)


class Storage:
    """Read-only access to files: anywhere, or only below `roots`, wherever links lead."""

    def __init__(self, roots: Sequence[str] | None = None) -> None:
        self._roots = None if roots is None else tuple(self.real(locate(root)) for root in roots)

    @staticmethod
    def real(location: str) -> str:
        """A location with its links followed, ending in a slash."""
        return (location if is_remote(location) else os.path.realpath(location)).rstrip("/") + "/"

    def check(self, location: str) -> None:
        """Raise `InputError` if a location is outside the roots, whether or not it exists."""
        if self._roots is not None and not self.real(location).startswith(self._roots):
            raise InputError(
                f"{printable(location)} is outside this server's data roots (LABELSIEVE_DATA_ROOTS)"
            )

    def is_folder(self, location: str) -> bool:
        """Whether there is a folder at a location."""
        with self._access(location) as remote:
            return remote.isdir(location) if remote else Path(location).is_dir()

    def listing(self, folder: str) -> Listing:
        """What a folder holds, sorted. A link is what it leads to; a broken one is a file."""
        with self._access(folder) as remote:
            if remote:
                inside = remote._strip_protocol(folder).rstrip("/") + "/"
                entries = [
                    (name, entry["type"] == "directory")
                    for entry in remote.ls(folder, detail=True)
                    if entry["name"].startswith(inside)
                    and (name := entry["name"].removeprefix(inside).rstrip("/"))
                ]
            else:
                with os.scandir(folder) as found:
                    entries = [(entry.name, _is_folder(entry)) for entry in found]
        return Listing(
            folders=sorted(name for name, is_folder in entries if is_folder),
            files=sorted(name for name, is_folder in entries if not is_folder),
        )

    @contextmanager
    def open(self, location: str) -> Iterator[IO[bytes]]:
        """A regular file, for reading. A pipe or a device is refused, not waited for."""
        with self._access(location) as remote:
            if not remote and not stat.S_ISREG(os.stat(location).st_mode):  # noqa: PTH116
                raise InputError(f"{printable(location)} is not a regular file")
            with (remote.open if remote else open)(location, "rb") as file:
                yield file

    def read_image(self, location: str) -> bytes:
        """The bytes of a file that is within the limit on an image's size."""
        if is_remote(location):
            with self._access(location) as remote:
                data = remote.cat_file(location, start=0, end=LIMITS["image_bytes"] + 1)
            return within_limit(data)
        with self.open(location) as file:
            check_limit("image_bytes", os.fstat(file.fileno()).st_size)
            return file.read()

    def read_images(
        self, rows: Sequence[int], where: Callable[[int], str]
    ) -> Iterator[bytes | InputError]:
        """The file `where(row)` of each row, or why not. Downloads overlap, a few at a time."""
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            for start in range(0, len(rows), _DOWNLOADS_AT_ONCE):
                batch = [attempt(where, row) for row in rows[start : start + _DOWNLOADS_AT_ONCE]]
                remote = any(isinstance(place, str) and is_remote(place) for place in batch)
                yield from (pool.map if remote else map)(attempt, repeat(self.read_image), batch)

    @contextmanager
    def _access(self, location: str) -> Iterator[Any]:
        """Checks the roots, gives the object store or None, and words the failures."""
        remote = None
        try:
            self.check(location)
            remote = _object_store(location) if is_remote(location) else None
            yield remote
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError):
            raise NotFoundError(f"{printable(location)} does not exist") from None
        except Exception as error:
            # Each object store's library has exceptions of its own, as for missing credentials.
            if not (remote or isinstance(error, OSError | ValueError)):
                raise
            cause = getattr(error, "strerror", None) or error
            raise InputError(printable(f"cannot read {location}: {cause}")) from None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def _object_store(location: str) -> Any:
    """fsspec keeps one for the life of the process, so it must not remember what it has listed."""
    import fsspec

    scheme = location.partition("://")[0]
    try:
        return fsspec.filesystem(scheme, use_listings_cache=False)
    except ImportError:
        package = _EXTRAS.get(scheme, "adlfs")
        raise InputError(f"{scheme}:// needs another package: pip install {package}") from None
