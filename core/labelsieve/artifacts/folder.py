"""A folder of our own, on a disk or in an object store, in which each file appears whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from labelsieve import atomic
from labelsieve.datasets.storage import is_remote, object_store, objects_in
from labelsieve.errors import InputError, LabelsieveError, printable


@dataclass(frozen=True)
class Folder:
    """It need not exist yet. Every failure is a `LabelsieveError`."""

    location: str
    """As `locate` gives it."""

    def __str__(self) -> str:
        return printable(self.location)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}")

    def check(self) -> None:
        """Raise `InputError` if something else is in its place."""
        with self._using("read") as remote:
            if not remote:
                atomic.check_folder(Path(self.location))
            elif self.location.endswith("://") or remote.isfile(self.location):
                raise InputError(f"{self} is not a folder in a bucket: choose another URL")

    def names(self) -> list[str]:
        """The files and folders in it that are not hidden, sorted."""
        with self._using("list") as remote, suppress(FileNotFoundError):
            if remote:
                found = [name for name, _ in objects_in(remote, self.location)]
            else:
                found = [path.name for path in Path(self.location).iterdir()]
            return sorted(name for name in found if not name.startswith("."))
        return []

    def read(self, name: str) -> bytes | None:
        """The content of a file, if there is one."""
        place = f"{self.location}/{name}"
        with self._using("read") as remote, suppress(FileNotFoundError):
            return remote.cat_file(place) if remote else Path(place).read_bytes()
        return None

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """A file, of which only what is read is fetched."""
        place = f"{self.location}/{name}"
        with (
            self._using("read") as remote,
            remote.open(place, cache_type="none") if remote else Path(place).open("rb") as file,
        ):
            yield file

    def write(self, name: str, content: bytes) -> None:
        """Make or replace a file."""
        place = f"{self.location}/{name}"
        with self._using("write to") as remote:
            if remote:
                remote.pipe_file(place, content)
            else:
                atomic.write_bytes(Path(place), content)

    def put(self, file: Path) -> None:
        """Make or replace a copy of a file of any size."""
        place = f"{self.location}/{file.name}"
        with self._using("write to") as remote:
            if remote:
                remote.put_file(str(file), place)
            else:
                with atomic.replacing(Path(place)) as staging:
                    shutil.copyfile(file, staging)

    @contextmanager
    def _using(self, verb: str) -> Iterator[Any]:
        remote = object_store(self.location) if is_remote(self.location) else None
        try:
            yield remote
        except LabelsieveError:
            raise
        except Exception as error:
            # Each object store's library has exceptions of its own, as for missing credentials.
            if not (remote or isinstance(error, OSError)):
                raise
            if not remote:
                atomic.check_folder(Path(self.location))
            cause = getattr(error, "strerror", None) or error
            failure = printable(f"cannot {verb} {self} ({str(cause).rstrip('.')})")
            if not isinstance(error, (PermissionError, FileNotFoundError)):
                raise LabelsieveError(failure) from None  # It may pass, so a Job tries again.
            fix = "the bucket's name and the credentials" if remote else "its permissions"
            raise InputError(f"{failure}: check {fix}") from None
