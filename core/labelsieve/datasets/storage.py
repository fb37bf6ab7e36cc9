"""Files on a disk or in an object store, behind the few operations that the readers need.

A *location* is an absolute local path or a URL such as `s3://bucket/key`. It may lead on into an
archive that has been mounted, as `/data/pets.zip/cat/1.jpg` does.
"""

import errno
import os
import posixpath
import re
import socket
import stat
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import unquote

import numpy as np

from labelsieve.datasets import archives
from labelsieve.datasets.archives import Archive, Outline
from labelsieve.datasets.image_files import suffix
from labelsieve.datasets.stamps import StampedReader, Stamps, file_version, object_version, stamp
from labelsieve.errors import InputError, LabelsieveError, NotFoundError, OutageError, printable
from labelsieve.limits import LIMITS, check_limit

T = TypeVar("T")
R = TypeVar("R")
PathLike = str | os.PathLike[str]
Where = Callable[[int], str | InputError]
"""Gives the location of a row's image, or gives or raises why it has none."""
Outlines = Callable[[int, Callable[[], Outline]], Outline | None]
"""Gives the kept outline of the tar archive with a stamp, or makes and keeps it, or gives None."""

OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "memory")
_EXTRAS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
_DOWNLOADS_AT_ONCE = 32
_SERVER_FAULTS = (errno.EBUSY, errno.EIO, getattr(errno, "EREMOTEIO", errno.EIO))
"""What s3fs makes of a 5xx answer."""


class Listing(NamedTuple):
    """The names in one folder."""

    folders: list[str]
    files: list[str]


def attempt(step: Callable[[T], R], value: T | InputError) -> R | InputError:
    """`step(value)`, or why there is none, so that one bad image fails alone."""
    try:
        return value if isinstance(value, InputError) else step(value)
    except InputError as error:
        return error


def attempts(
    step: Callable[[T], R], values: Iterable[T | InputError], downloads: Callable[[T], bool]
) -> Iterator[R | InputError]:
    """An `attempt` for each value, in order. Those that are downloads overlap, a few at a time."""
    rest = iter(values)
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        while batch := list(islice(rest, _DOWNLOADS_AT_ONCE)):
            remote = any(not isinstance(value, InputError) and downloads(value) for value in batch)
            yield from (pool.map if remote else map)(attempt, repeat(step), batch)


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


def below(folder: str, location: str) -> str | None:
    """The path of a location from a folder that it is in, as they are spelled; else None."""
    if not f"{location}/".startswith(top := folder.rstrip("/") + "/"):
        return None
    path = posixpath.normpath(location[len(top) :].lstrip("/"))
    return "" if path == "." else None if f"{path}/".startswith("../") else path


class Storage:
    """Read-only access to files: anywhere, or only below `roots`, wherever links lead."""

    def __init__(
        self, roots: Sequence[str] | None = None, outlines: Outlines | None = None
    ) -> None:
        self._outlines = outlines
        self._roots = None if roots is None else tuple(self.real(locate(root)) for root in roots)
        self.mounted: dict[str, Archive] = {}
        """The archives that are read as folders."""
        self._open_files = ExitStack()
        weakref.finalize(self, self._open_files.close)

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

    def archive(self, location: str) -> Archive | None:
        """The members of a file, if it is an archive and not inside another."""
        if self._inside(location):
            return None
        version = self.version(location)
        if archive := self._open_archive(location, stamp(location, version)):
            archive.version = version
        return archive

    def _open_archive(self, location: str, stamp: int) -> Archive | None:
        with ExitStack() as stack, self._access(location):
            with self.open(location, ahead=False) as file:
                start = file.read(archives.BLOCK)
            if archives.is_tar(start):
                fetch = partial(self._download_part, location) if is_remote(location) else None
                opener, outline = partial(self.open, location), None
                if self._outlines and stamp:
                    outline = self._outlines(stamp, partial(archives.outline_of, opener))
                return archives.Tar(opener, fetch, outline=outline)
            file = stack.enter_context(self.open(location))
            if not archives.is_zip(start):
                return archives.compressed_tar(file, start)
            archive = archives.Zip(file)
            self._open_files.push(stack.pop_all())
            return archive

    def mount(self, location: str) -> None:
        """Make a folder of the archive that a location is, or leads into."""
        for end in re.finditer("/|$", location):
            place = location[: end.start()]
            is_named = suffix(posixpath.basename(place)) in archives.SUFFIXES
            if is_named and not self.is_folder(place) and (archive := self.archive(place)):
                self.mounted[place] = archive
                return

    def is_folder(self, location: str) -> bool:
        """Whether there is a folder at a location."""
        if inside := self._inside(location):
            return inside[1] in inside[0].folders
        with self._access(location) as remote:
            return remote.isdir(location) if remote else Path(location).is_dir()

    def listing(self, folder: str) -> Listing:
        """What a folder holds, sorted. A link is what it leads to; a broken one is a file."""
        with self._access(folder) as remote:
            if member := self._inside(folder):
                if member[1] not in member[0].folders:
                    raise FileNotFoundError
                return Listing(*map(sorted, member[0].folders[member[1]]))
            if remote:
                entries = [
                    (name, e["type"] == "directory") for name, e in objects_in(remote, folder)
                ]
            else:
                with os.scandir(folder) as found:
                    entries = [(entry.name, _is_folder(entry)) for entry in found]
        return Listing(
            folders=sorted(name for name, is_folder in entries if is_folder),
            files=sorted(name for name, is_folder in entries if not is_folder),
        )

    @contextmanager
    def open(self, location: str, *, ahead: bool = True) -> Iterator[IO[bytes]]:
        """A regular file, for reading. A pipe or a device is refused, not waited for.

        From an object store, each read also fetches many megabytes `ahead`.
        """
        with self._access(location) as remote:
            if member := self._member(location):
                with member[0].open(member[1]) as file:
                    yield file
                return
            if not remote and not stat.S_ISREG(os.stat(location).st_mode):  # noqa: PTH116
                raise InputError(f"{printable(location)} is not a regular file")
            exactly: dict[str, Any] = {"cache_type": "none"} if remote and not ahead else {}
            with (remote.open if remote else open)(location, "rb", **exactly) as file:
                yield file

    def read_image(self, location: str) -> bytes:
        """The bytes of a file that is within the limit on an image's size."""
        if self._inside(location):
            with self._access(location):
                if member := self._member(location):
                    check_limit("image_bytes", size := member[0].size(member[1]))
                    with member[0].open(member[1]) as file:
                        return file.read(size)
        if is_remote(location):
            with self._access(location) as remote:
                try:
                    data = remote.cat_file(location, start=0, end=LIMITS["image_bytes"] + 1)
                except OSError as error:  # S3 refuses any range of an empty object.
                    if error.errno != errno.EINVAL or remote.size(location):
                        raise
                    data = b""
            return within_limit(data)
        with self.open(location) as file:
            check_limit("image_bytes", os.fstat(file.fileno()).st_size)
            return file.read()

    def reader(self, where: Where) -> StampedReader:
        """For rows whose images are the files `where(row)`."""
        return StampedReader(partial(self._images, where), partial(self._stamps, where))

    def _images(self, where: Where, rows: Sequence[int]) -> Iterator[bytes | InputError]:
        """The file `where(row)` of each row, or why not."""
        return attempts(self.read_image, (attempt(where, row) for row in rows), is_remote)

    def version(self, location: str) -> str:
        """What changes whenever a file does. Empty if that cannot be told."""
        if inside := self._inside(location):
            return inside[0].version
        with suppress(InputError), self._access(location) as remote:
            if remote:
                return object_version(remote.info(location))
            return file_version(os.stat(location))  # noqa: PTH116
        return ""

    def _stamps(self, where: Where, rows: Sequence[int]) -> Stamps:
        """That of the file `where(row)` of each row. In an object store, folders are listed."""
        stamps = np.zeros(len(rows), np.uint64)
        folders: dict[str, list[int]] = {}
        for at, row in enumerate(rows):
            if isinstance(place := attempt(where, row), InputError):
                continue
            if is_remote(place) and not self._inside(place):
                folders.setdefault(place.rpartition("/")[0], []).append(at)
            else:
                stamps[at] = stamp(place, self.version(place))

        def stamp_objects(folder: str) -> None:
            with suppress(InputError), self._access(folder) as remote:
                versions = {name: object_version(e) for name, e in objects_in(remote, folder)}
                for at in folders[folder]:
                    place = str(where(rows[at]))
                    stamps[at] = stamp(place, versions.get(place.rpartition("/")[2], ""))

        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(stamp_objects, folders))
        return stamps

    def _inside(self, location: str) -> tuple[Archive, str] | None:
        """The mounted archive that a location is in, and the path there."""
        for root, archive in self.mounted.items():
            if f"{location}/".startswith(f"{root}/"):
                path = posixpath.normpath("/" + location[len(root) :].lstrip("/"))
                return archive, path[1:]
        return None

    def _member(self, location: str) -> tuple[Archive, str] | None:
        inside = self._inside(location)
        if inside and inside[1] and inside[1] not in inside[0].members:
            raise FileNotFoundError
        return inside if inside and inside[1] else None

    def _download_part(self, location: str, offset: int, size: int) -> bytes:
        with self._access(location) as remote:
            return remote.cat_file(location, start=offset, end=offset + size) if size else b""

    @contextmanager
    def _access(self, location: str) -> Iterator[Any]:
        """Checks the roots, gives the object store or None, and words the failures."""
        remote = None
        try:
            self.check(location)
            remote = object_store(location) if is_remote(location) else None
            yield remote
        except LabelsieveError:
            raise
        except (FileNotFoundError, NotADirectoryError):
            raise NotFoundError(f"{printable(location)} does not exist") from None
        except Exception as error:
            # Each object store's library has exceptions of its own, as for missing credentials.
            if not (remote or isinstance(error, (OSError, ValueError, *archives.DAMAGE))):
                raise
            cause = getattr(error, "strerror", None) or error
            kind = OutageError if remote and _is_outage(error) else InputError
            raise kind(printable(f"cannot read {location}: {cause}")) from None


def _is_outage(error: BaseException | None) -> bool:
    """Whether a failure comes from the network or the server, rather than from one object."""
    return error is not None and (
        isinstance(error, (ConnectionError, TimeoutError, socket.gaierror))
        or getattr(error, "errno", None) in _SERVER_FAULTS
        or _is_outage(error.__cause__ or error.__context__)
    )


def objects_in(remote: Any, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the entry of each thing in an object store's folder."""
    inside = remote._strip_protocol(folder).rstrip("/") + "/"
    for entry in remote.ls(folder, detail=True):
        name = entry["name"].removeprefix(inside).rstrip("/")
        if name and entry["name"].startswith(inside):
            yield name, entry


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def object_store(location: str) -> Any:
    """fsspec keeps one for the life of the process, so it must not remember what it has listed."""
    import fsspec

    scheme = location.partition("://")[0]
    try:
        return fsspec.filesystem(scheme, use_listings_cache=False)
    except ImportError:
        package = _EXTRAS.get(scheme, "adlfs")
        raise InputError(f"{scheme}:// needs another package: pip install {package}") from None
