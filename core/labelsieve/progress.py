"""How long work tells its caller where it is."""

from collections.abc import Callable

Stage = Callable[[str, int | None], Callable[[int], None]]
"""Starts a stage with a title and its number of steps, if known, and returns `advance(steps)`."""


def unreported(title: str, total: int | None) -> Callable[[int], None]:
    """A `Stage` for callers who are not watching."""
    return lambda steps: None
