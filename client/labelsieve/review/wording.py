"""How a question is put to a person, and how it is written down."""

from xxhash import xxh32_hexdigest

from labelsieve.artifacts.answers import Answer, Verdict, key_text
from labelsieve.artifacts.run import Run
from labelsieve.domain.classes import ClassSpec, plain_words
from labelsieve.review.questions import Question


def spoken(spec: ClassSpec) -> tuple[str, str]:
    """The article and the name with which "Is this ...?" asks about a class."""
    name = spec.name or plain_words(spec.label)
    if not name[0].isalpha() or name.lower().startswith(("a ", "an ", "the ")):
        return "", name
    return "an" if name[0].lower() in "aeiou" else "a", name


def question_text(spec: ClassSpec) -> str:
    """The whole question about a class."""
    return f"Is this {' '.join(spoken(spec)).strip()}?"


def as_answer(run: Run, question: Question, verdict: Verdict) -> Answer:
    """A verdict on a question, in the terms of the log."""
    return Answer(
        key=key_text(run.evidence.keys[question.row]),
        id=run.ids[run.scored[question.row]],
        label=run.evidence.classes.classes[question.label].label,
        verdict=verdict,
        doubt=question.doubt,
    )


def sheet_key(image_key: str, label: str) -> str:
    """A question's image and class, as text that no spreadsheet takes for a number or a date."""
    return f"k{image_key}_{label_digest(label)}"


def label_digest(label: str) -> str:
    """The part of a sheet's key that names the class."""
    return xxh32_hexdigest(label.encode())
