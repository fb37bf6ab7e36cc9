"""The store: a folder or fsspec URL that holds profiles and tuned models under immutable names."""

import re
from dataclasses import dataclass
from typing import Literal

from labelsieve.artifacts.bundle import is_taken
from labelsieve.errors import AlreadyExistsError, InputError

Shelf = Literal["profiles", "models"]
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")


@dataclass(frozen=True)
class Store:
    """Turns a caller's names into places, none of which is outside `root`."""

    root: str

    def url(self, shelf: Shelf, name: str) -> str:
        """Where the bundle of this name is."""
        if not NAME.fullmatch(name):
            raise InputError(
                f"{name[:80]!r} is not a valid name: use letters, digits, '.', '_' and '-', "
                "starting with a letter or a digit"
            )
        return f"{self.root.rstrip('/')}/{shelf}/{name}"

    def check_free(self, shelf: Shelf, name: str) -> None:
        """Refuse a name that is taken, before any work is spent on what it would hold."""
        if is_taken(self.url(shelf, name)):
            raise AlreadyExistsError(f"the store already has {shelf}/{name}: choose another name")
