"""How long work tells its caller where it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

Stage = Callable[[str, int | None], Callable[[int], None]]
"""Starts a stage with a title and its number of steps, if known, and returns `advance(steps)`."""


def unreported(title: str, total: int | None) -> Callable[[int], None]:
    """A `Stage` for callers who are not watching."""
    return lambda steps: None


@dataclass(frozen=True)
class Progress:
    """The part of a job that runs from the share `start` of the whole to the share `end`."""

    report: Callable[[str, int, int, float], None] = lambda title, done, total, share: None
    """Told a stage's title, its steps done and in all, and the share of the job that is done."""
    start: float = 0.0
    end: float = 1.0

    def split(self, *weights: float) -> list[Self]:
        """Parts of this part, one after another, as long as their `weights`."""
        marks = (self._at(weight / sum(weights)) for weight in accumulate(weights, initial=0.0))
        return [replace(self, start=start, end=end) for start, end in pairwise(marks)]

    def stage(self, title: str, total: int | None = None) -> Callable[[int], None]:
        """A `Stage` whose steps lead from the start of this part to its end."""
        done = 0

        def advance(steps: int) -> None:
            nonlocal done
            done += steps
            self.report(title, done, total or 0, self._at(done / total if total else 0))

        advance(0)
        return advance

    def in_turn(self, count: int) -> Stage:
        """A `Stage` for work that has `count` stages with steps, each of which takes as long."""
        parts = iter(self.split(*[1] * count))
        return lambda title, total: (next(parts, self) if total else self).stage(title, total)

    def _at(self, share: float) -> float:
        return self.start + (self.end - self.start) * share
