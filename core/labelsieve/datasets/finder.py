"""From the cells of an image column to files, however the paths were typed."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from labelsieve.datasets.dataset import split_named
from labelsieve.datasets.image_files import has_image_suffix
from labelsieve.datasets.storage import Storage, join, printable
from labelsieve.errors import InputError, NotFoundError, listed

_WEB_ADDRESS = re.compile(r"(?:https?|ftp)://", re.IGNORECASE)
_SAMPLE = 50
_MOST = 0.7
_DEEPEST = 64


class PathRule(NamedTuple):
    """How a labelling tool writes the paths of its images."""

    file_path: Callable[[str], str]
    """The path in one of the tool's addresses. Any other cell is left alone."""
    prefix: re.Pattern[str]
    """What the tool puts before a name, which the user's own copy of the file lacks."""
    prefix_name: str


def sample_rows(count: int) -> range:
    """A few rows from all over a table."""
    return range(0, count, max(1, count // _SAMPLE))


def is_web_address(path: str) -> bool:
    """Whether a path is really the address of something on the web."""
    return "://" in path and _WEB_ADDRESS.match(path) is not None


def _loosely(name: str) -> str:
    """What a name shares with its spellings on Windows, on macOS and in a URL."""
    return unicodedata.normalize("NFC", unquote(name, errors="surrogateescape")).lower()


class _Names:
    """The files, or the folders, of one folder."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._exact = set(names)

    @cached_property
    def _stems(self) -> dict[str, list[str]]:
        stems: dict[str, list[str]] = {}
        for name in filter(has_image_suffix, self._names):
            stems.setdefault(name.rpartition(".")[0], []).append(name)
        return stems

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        loose: dict[str, list[str]] = {}
        for name in self._names:
            loose.setdefault(_loosely(name), []).append(name)
        for stem, names in self._stems.items():
            loose.setdefault(_loosely(stem), []).extend(names)
        return loose

    def match(self, name: str) -> str | None:
        """The one name that is meant: as typed, with an image suffix, or spelled another way."""
        if name in self._exact:
            return name
        found = self._stems.get(name) or self._loose.get(_loosely(name), [])
        if len(found) > 1:
            names = listed([printable(one) for one in found])
            raise InputError(f"{name!r} could be any of {names}: write the whole name")
        return found[0] if found else None


class _Folder(NamedTuple):
    location: str
    """As it is really spelled."""
    folders: _Names
    files: _Names


class Finder:
    """Finds files from one listing of each folder, so that 200,000 look-ups cost little."""

    def __init__(self, storage: Storage, rules: Sequence[PathRule] = ()) -> None:
        self.storage, self._rules = storage, rules
        self._folders: dict[str, _Folder | None] = {}

    def as_path(self, cell: str) -> str:
        """A cell as a path with forward slashes."""
        cell = cell.strip()
        for rule in self._rules:
            cell = rule.file_path(cell)
        return cell.replace("\\", "/")

    def find(self, base: str, path: str) -> str:
        """The location of the file that `path` means below `base`, or an `InputError`."""
        if not path:
            raise NotFoundError("the image cell is empty")
        location = join(base, path)
        parent, _, name = location.rpartition("/")
        try:
            folder = self._folder(parent)
        except InputError:  # A folder that cannot be listed may still let its files be read.
            self.storage.check(location)
            return location
        match = folder and folder.files.match(name)
        if not folder or not match:
            raise NotFoundError(f"{printable(location)} does not exist")
        return f"{folder.location}/{match}"

    def exists(self, base: str, path: str) -> bool:
        """Whether `find` succeeds."""
        try:
            self.find(base, path)
        except InputError:
            return False
        return True

    def _folder(self, location: str) -> _Folder | None:
        if location not in self._folders:
            self._folders[location] = self._list(location) or self._respelled(location)
        return self._folders[location]

    def _list(self, location: str) -> _Folder | None:
        try:
            listing = self.storage.listing(location or "/")
        except NotFoundError:
            return None
        return _Folder(location, _Names(listing.folders), _Names(listing.files))

    def _respelled(self, location: str) -> _Folder | None:
        parent, _, name = location.rpartition("/")
        above = self._folder(parent) if name and 0 < parent.count("/") < _DEEPEST else None
        match = above and above.folders.match(name)
        return self._list(f"{above.location}/{match}") if above and match else None

    def fit(self, base: str, paths: list[str], *, moved: bool) -> tuple[list[str], str] | None:
        """The first reading of the paths under which files exist, and what it leaves out.

        Files that may have been `moved` are also looked for under shorter paths. Most must be
        there, because a few other files with the same names prove nothing.
        """
        if any(self.exists(base, path) for path in paths):
            return paths, ""
        for reading, dropped in _shortened(paths, base, self._rules) if moved else ():
            sample = [reading[row] for row in sample_rows(len(paths)) if reading[row]]
            if sum(self.exists(base, path) for path in sample) > _MOST * len(sample):
                return reading, dropped
        return None


def _shortened(
    paths: list[str], base: str, rules: Sequence[PathRule]
) -> Iterator[tuple[list[str], str]]:
    """The paths without the folders of the machine on which they were written.

    Only folders that every path shares are dropped, so two paths never become one file.
    """
    shared = posixpath.commonprefix([path for path in paths if path])
    here = split_named(posixpath.basename(base))
    for slash in re.finditer("/", shared):
        prefix = shared[: slash.end()]
        there = split_named(posixpath.basename(prefix[:-1]))
        if not (here and there and here != there):  # train/1.jpg is not test/1.jpg.
            yield [path.removeprefix(prefix) for path in paths], repr(prefix)
    for rule in rules:
        bare = [rule.prefix.sub("", path) for path in paths]
        if len(set(bare)) == len(set(paths)):
            yield bare, rule.prefix_name
