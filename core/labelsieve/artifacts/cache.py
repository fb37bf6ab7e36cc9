"""The caller's cache of embeddings: one SQLite file that several processes can share."""

import logging
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from filelock import FileLock
from xxhash import xxh3_64_digest

from labelsieve.errors import LabelsieveError

log = logging.getLogger(__name__)
T = TypeVar("T")

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_CHECK_BYTES = 8


class Cache:
    """Bytes by key, for one thread. Whatever is found damaged counts as missing."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "embeddings.sqlite"
        self._database: sqlite3.Connection | None = None

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those of a few hundred `keys` that are present."""
        query = f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(keys))})"
        rows = self._run(lambda database: database.execute(query, keys).fetchall())
        return {
            key: stored[_CHECK_BYTES:]
            for key, stored in rows
            if isinstance(stored, bytes) and stored == _checked(key, stored[_CHECK_BYTES:])
        }

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Keep `entries`. They survive a kill from the moment this returns."""
        rows = [(key, _checked(key, value)) for key, value in entries.items()]
        self._run(lambda database: database.executemany("REPLACE INTO entries VALUES (?, ?)", rows))

    def close(self) -> None:
        """Release the file."""
        if self._database:
            self._database.close()
            self._database = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, work: Callable[[sqlite3.Connection], T], *, repair: bool = True) -> T:
        try:
            self._database = self._database or self._open()
            with self._database:
                return work(self._database)
        except (sqlite3.Error, OSError) as error:
            if not (repair and getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED):
                raise LabelsieveError(
                    f"cannot use the cache {self._path} ({error}): free some space, or set "
                    "LABELSIEVE_CACHE to a folder that can be written"
                ) from None
        log.warning("The cache %s was damaged, so it starts again.", self._path)
        self.close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        return self._run(work, repair=False)

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=120)
        with FileLock(f"{self._path}.lock"):  # SQLite does not wait its turn to switch journals.
            database.executescript(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)"
            )
        return database


def _checked(key: bytes, value: bytes) -> bytes:
    return xxh3_64_digest(key + value) + value
