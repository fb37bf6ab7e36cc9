"""What a recipe gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from labelsieve.artifacts.tuned import Weights
from labelsieve.datasets.dataset import ImageReader
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.errors import LabelsieveError
from labelsieve.trainer.beliefs import Beliefs, Floats, Rows


class NonFiniteError(LabelsieveError):
    """Training produced a NaN or an infinity. Running it again would do the same."""

    reason = "NON_FINITE_LOSS"

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}, so no model was written: check that the base model's weights are whole, or "
            "try the other recipe"
        )


def check_finite(what: str, *arrays: Floats) -> None:
    """Raise `NonFiniteError` if any of the arrays holds a NaN or an infinity."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise NonFiniteError(f"{what} became non-finite")


@dataclass(frozen=True)
class Outcome:
    """A classifier, and what its training came to believe of each row."""

    classifier: ClassEmbeddings
    beliefs: Beliefs
    contexts: Weights = field(default_factory=dict)
    encoder: Weights = field(default_factory=dict)
    embed: Callable[[ImageReader, Rows], Floats] | None = None
    """With an `encoder`, gives these rows' unit embeddings, which `classifier` takes."""
