"""What a recipe gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from labelsieve.artifacts.tuned import Weights
from labelsieve.datasets.dataset import ImageReader
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.trainer.data.soft_labels import Floats, Rows, SoftLabels


@dataclass(frozen=True)
class Outcome:
    """A classifier, and what its training came to believe of each row."""

    classifier: ClassEmbeddings
    beliefs: SoftLabels
    contexts: Weights = field(default_factory=dict)
    encoder: Weights = field(default_factory=dict)
    embed: Callable[[ImageReader, Rows], Floats] | None = None
    """With an `encoder`, gives these rows' unit embeddings, which `classifier` takes."""
