"""`answer`: adds a sheet's answers to the log, each of them once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from labelsieve.artifacts.answers import Action, Answer, AnswerLog, in_force
from labelsieve.artifacts.run import Run
from labelsieve.datasets.classes import match_labels
from labelsieve.datasets.storage import printable
from labelsieve.domain.annotations import Kind
from labelsieve.domain.classes import ClassList
from labelsieve.review.replies import read_replies


@dataclass
class Sifted:
    """The `new` answers of a sheet, of which `changed` overrule earlier ones, and the others."""

    new: list[Answer] = field(default_factory=list)
    changed: int = 0
    known: int = 0
    corrected: int = 0


def sift(replies: Sequence[Answer], sheet: Path, log: AnswerLog, classes: ClassList) -> Sifted:
    """Leave out what the log says already, and what this very file said the last time.

    So importing a sheet again does not take back a correction that was made since.
    """
    earlier, place = log.answers(), _place(sheet)
    logged = {(answer.key, answer.label, answer.verdict) for answer in earlier}
    standing = in_force(earlier, classes)
    own = [answer for action in log.actions if action.sheet == place for answer in action.answers]
    from_sheet = in_force(own, classes)
    labels = match_labels([reply.label for reply in replies], classes).tolist()
    sifted = Sifted()
    for reply, label in zip(replies, labels, strict=True):
        image, last = (found.get(int(reply.key, 16), {}) for found in (standing, from_sheet))
        is_dormant_copy = label < 0 and (reply.key, reply.label, reply.verdict) in logged
        if reply.kind == image.get(label) or is_dormant_copy:
            sifted.known += 1
        elif reply.kind == last.get(label):
            sifted.corrected += 1
        else:
            sifted.new.append(reply)
            second_yes = label >= 0 and reply.kind == Kind.YES and Kind.YES in image.values()
            sifted.changed += second_yes or image.get(label) in (Kind.YES, Kind.NO)
    return sifted


def import_sheet(run: Run, folder: Path, sheet: Path) -> dict[str, int]:
    """Put a sheet's answers on disk, all or none. Returns counts, by what the user should read."""
    replies, log, classes = read_replies(sheet, run), AnswerLog(folder), run.evidence.classes
    sifted = sift(replies.answers, sheet, log, classes)
    doubts = {(a.key, a.label): a.doubt for action in log.actions for a in action.drawn}
    answers = [
        replace(answer, doubt=doubts[answer.key, answer.label])
        if (answer.key, answer.label) in doubts
        else answer
        for answer in sifted.new
    ]
    if answers:
        log.append(Action(answers=answers, sheet=_place(sheet)))
    return {
        "New answers": len(answers),
        "  that overrule an earlier one": sifted.changed,
        "Answers given before": sifted.known,
        "Not applied, as they were corrected after this file was last imported": sifted.corrected,
        "Rows left blank": replies.blank,
    }


def _place(sheet: Path) -> str:
    return printable(str(sheet.resolve()))
