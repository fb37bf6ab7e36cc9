"""The log of a person's answers: `answers.jsonl` in the run folder, which only ever grows.

After the header, each line is one action: some answers, the undoing of an earlier action, or the
drawing of spot checks. An answer names its image by content and its class by label, so it outlives
any change to the rows or the classes. A last line that a kill cut short was never confirmed to
anybody, and is dropped.
"""

import os
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError
from pydantic.dataclasses import dataclass

from labelsieve import atomic
from labelsieve.artifacts.bundle import Header, parse_header
from labelsieve.datasets.classes import match_labels
from labelsieve.domain.annotations import Annotations, Kind, LastWords, flatten, last_words
from labelsieve.domain.classes import ClassList
from labelsieve.errors import LabelsieveError, PreconditionError, listed

LOG = "answers.jsonl"
KEY_PATTERN = r"^[0-9a-f]{16}$"
Verdict = Literal["yes", "no", "unsure"]

_SPELLINGS: dict[Verdict, tuple[str, ...]] = {
    "yes": ("yes", "y", "true", "1", "1.0", "1,0"),
    "no": ("no", "n", "false", "0", "0.0", "0,0"),
    "unsure": ("unsure", "u", "?", "not sure", "maybe", "skip"),
}
_VERDICTS = {word: verdict for verdict, words in _SPELLINGS.items() for word in words}


class LogHeader(Header):
    """The first line of the log."""

    format: str = "labelsieve answers"
    format_version: int = 1


@dataclass(frozen=True, slots=True)
class Answer:
    """The reply to "is the image with the digest `key` of the class `label`?"."""

    key: Annotated[str, Field(pattern=KEY_PATTERN)]
    id: str
    """What the image was called at the time. It is only for people who read the log."""
    label: str
    verdict: Verdict
    doubt: Annotated[float, Field(ge=0, le=1)] | None = None
    """Only for a question that was drawn at random: the model's probability of a no."""

    @property
    def kind(self) -> Kind:
        """The verdict as an annotation's kind."""
        return Kind[self.verdict.upper()]


class Action(BaseModel):
    """One line of the log. It counts whole or not at all, and once however often it is sent."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    answers: list[Answer] = []
    sheet: str | None = None
    """The path of the file that the answers came from."""
    undoes: str | None = None
    drawn: list[Answer] = []
    """Spot checks that went out on a sheet. Their verdicts mean nothing."""


def verdict_of(word: str) -> Verdict | None:
    """A typed answer as a verdict, or None if it is not one."""
    return _VERDICTS.get(" ".join(word.lower().split()).rstrip(".!"))


def key_text(key: int | np.integer) -> str:
    """An image's key as the log spells it."""
    return f"{int(key):016x}"


class AnswerLog:
    """A view of a run folder's log, which any number of processes may read and add to."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / LOG
        self.actions: list[Action] = []
        self._read = b""
        self._lock = FileLock(folder / ".answers.lock")
        self.refresh()

    def refresh(self) -> None:
        """Take in the actions that others have added."""
        content = self.path.read_bytes() if self.path.exists() else b""
        if not content.startswith(self._read):  # Somebody has edited it.
            self.actions, self._read = [], b""
        end, added = len(self._read), []
        for line in content[end:].splitlines(keepends=True):
            whole = line.endswith(b"\n")
            if not end:
                if not whole:
                    break
                parse_header(line, LogHeader, str(self.path))
            elif line.strip():
                try:
                    added.append(Action.model_validate_json(line))
                except ValidationError as error:
                    if end + len(line) == len(content) and not whole:
                        break
                    raise self._damaged(content.count(b"\n", 0, end) + 1, error) from None
            end += len(line)
        self.actions += added
        self._read = content[:end]

    def append(self, action: Action) -> None:
        """Add an action. It is on disk when this returns, and in `actions` after a `refresh`."""
        try:
            with self._lock:
                self.refresh()
                if all(action.id != earlier.id for earlier in self.actions):
                    self._write(action.model_dump_json(exclude_none=True))
        except OSError as error:
            raise LabelsieveError(
                f"cannot write to {self.path} ({error.strerror or error}), so this was not saved: "
                "make the folder writable or free some space, and try again"
            ) from None

    def answers(self) -> list[Answer]:
        """The answers that have not been undone, oldest first."""
        undone = {action.undoes for action in self.actions}
        return [a for action in self.actions if action.id not in undone for a in action.answers]

    def _damaged(self, line: int, error: ValidationError) -> PreconditionError:
        return PreconditionError(
            f"line {line} of {self.path} is damaged ({error.errors()[0]['msg']}): "
            "mend or delete that line, and the others will count"
        )

    def _write(self, line: str) -> None:
        if not self._read:
            line = f"{LogHeader().model_dump_json()}\n{line}"
        elif not self._read.endswith(b"\n"):
            line = f"\n{line}"
        try:
            with self.path.open("ab") as file:
                file.truncate(len(self._read))
                file.write(f"{line}\n".encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(self.path, len(self._read))
            raise
        if not self._read:  # The new file's name has to reach the disk too.
            atomic.sync(self.path.parent)


def in_force(answers: Sequence[Answer], classes: ClassList) -> LastWords:
    """The last words by image key. An answer about a class that has gone lies dormant."""
    labels = match_labels([answer.label for answer in answers], classes).tolist()
    pairs = zip(answers, labels, strict=True)
    return last_words((int(a.key, 16), label, a.kind) for a, label in pairs if label >= 0)


def rows_with(keys: NDArray[np.uint64], wanted: Iterable[int]) -> NDArray[np.intp]:
    """The rows whose image is one of those wanted."""
    return np.flatnonzero(np.isin(keys, np.fromiter(wanted, np.uint64)))


def by_row(words: LastWords, keys: NDArray[np.uint64]) -> Annotations:
    """The last words on images, for every row that holds one of them."""
    rows = rows_with(keys, words)
    return flatten({row: words[int(keys[row])] for row in rows.tolist()})


def as_evidence(words: LastWords, keys: NDArray[np.uint64]) -> Annotations:
    """As `by_row`, without the "unsure", which says nothing of a row's class."""
    said = by_row(words, keys)
    return said.select(said.kinds != Kind.UNSURE)


def dormant_notes(
    answers: Sequence[Answer], keys: NDArray[np.uint64], classes: ClassList
) -> list[str]:
    """What to tell the user of the answers whose class or image is not in the run."""
    labels = match_labels([answer.label for answer in answers], classes)
    classless = [answer.label for answer, label in zip(answers, labels, strict=True) if label < 0]
    imageless = np.isin(np.array([int(a.key, 16) for a in answers], np.uint64), keys, invert=True)
    reasons = {
        f"their class ({listed(sorted(set(classless)))})": len(classless),
        "their image": int(imageless[labels >= 0].sum()),
    }
    return [
        f"Answers that are kept but not counted, as {what} is no longer in the data set: {count:,}."
        for what, count in reasons.items()
        if count
    ]


def read_answers(folder: Path, keys: NDArray[np.uint64], classes: ClassList) -> Annotations:
    """The answers in force for the rows with these keys. None contradicts another."""
    return as_evidence(in_force(AnswerLog(folder).answers(), classes), keys)
