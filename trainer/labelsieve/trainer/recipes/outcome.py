"""What a recipe gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from labelsieve.artifacts.tuned import Weights
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.inference.arrays import Floats
from labelsieve.trainer.data.examples import Examples
from labelsieve.trainer.data.soft_labels import Rows, SoftLabels


@dataclass(frozen=True)
class Outcome:
    """A classifier, and the soft labels that its training ended with."""

    classifier: ClassEmbeddings
    soft_labels: SoftLabels
    contexts: Weights = field(default_factory=dict)
    encoder: Weights = field(default_factory=dict)
    embed: Callable[[Examples, Rows], Floats] | None = None
    """With an `encoder`, gives these rows' unit embeddings, which `classifier` takes."""
