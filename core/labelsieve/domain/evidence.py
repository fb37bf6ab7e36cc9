"""What screening takes and what it gives back, as arrays with one entry a row."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from labelsieve.domain.classes import ClassList

NO_LABEL = -1


class Segment(IntEnum):
    """How far a label can be trusted. The values are those of the proto enum."""

    NONE = 0
    CLEAN = 1
    AMBIGUOUS = 2
    NOISY = 3


class ModelId(BaseModel):
    """Identifies an embedding space."""

    model_config = ConfigDict(frozen=True)

    name: str
    revision: str
    preprocessing: str


@dataclass(frozen=True)
class ClassEmbeddings:
    """Two linear classifiers on unit image embeddings, each [classes, dimensions]."""

    model: ModelId
    macro: NDArray[np.float32]
    micro: NDArray[np.float32]
    bias: NDArray[np.float32]
    logit_scale: float

    def logits(
        self, embeddings: NDArray[np.floating]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The macro and the micro logits, each [rows, classes]."""
        scaled = embeddings.astype(np.float32) * np.float32(self.logit_scale)
        return scaled @ self.macro.T + self.bias, scaled @ self.micro.T + self.bias

    @property
    def weights(self) -> NDArray[np.float32]:
        """The weights [classes, dimensions] of a prediction: the mean of the two classifiers'."""
        return (self.macro + self.micro) * np.float32(self.logit_scale / 2)

    def mean_logits(self, embeddings: NDArray[np.floating]) -> NDArray[np.float32]:
        """The logits of a prediction, [rows, classes]."""
        return embeddings.astype(np.float32) @ self.weights.T + self.bias


@dataclass(frozen=True)
class ModelView:
    """One model's view of a data set: unit `embeddings` of the ascending `rows` that it saw."""

    classes: ClassEmbeddings
    rows: NDArray[np.int32]
    embeddings: NDArray[np.float16]


@dataclass(frozen=True)
class Answers:
    """A person's verdicts: `yes[i]` answers "is row `rows[i]` of class `labels[i]`?"."""

    rows: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    labels: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    yes: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))


@dataclass(frozen=True)
class Evidence:
    """All that is known of the readable rows of a data set."""

    classes: ClassList
    labels: NDArray[np.int32]
    """Class indices, or `NO_LABEL`."""
    splits: NDArray[np.uint8]
    """`Split` values."""
    keys: NDArray[np.uint64]
    """Digests of the images' bytes. Every random choice derives from them, never from row order."""
    views: tuple[ModelView, ...]
    """CLIP's view, which covers every row, then the verifier's, if any, which may not."""
    answers: Answers = field(default_factory=Answers)


class ConfusedPair(BaseModel):
    """About `rows` rows are labelled `label` and should be `suggested`."""

    label: str
    suggested: str
    rows: float
    same_class: bool = False


class Overview(BaseModel):
    """What an audit found in a data set as a whole."""

    noise_rate: float = 0.0
    confused_pairs: list[ConfusedPair] = []
    notes: list[str] = []


@dataclass(frozen=True)
class Posterior:
    """What is believed of each row's true class."""

    quality: NDArray[np.float32]
    """The probability that the given label is right; NaN without a label."""
    segment: NDArray[np.uint8]
    """`Segment` values."""
    candidates: NDArray[np.int32]
    """The few most likely classes, best first: [rows, k]."""
    probabilities: NDArray[np.float32]
    """The probability of each candidate: [rows, k]."""

    @property
    def flagged(self) -> NDArray[np.bool_]:
        """The label is more likely wrong than right."""
        return self.quality < 0.5


@dataclass(frozen=True)
class Findings:
    """The result of screening a data set."""

    posterior: Posterior
    gmm_segment: NDArray[np.uint8]
    """The SRR paper's verdict, as `Segment` values."""
    needs_verifier: NDArray[np.bool_]
    """Rows that the verifier has not seen and should: the doubtful, and a sample of the rest."""
    duplicate_group: NDArray[np.int32]
    """A number shared by rows with the same or nearly the same image, or -1."""
    outlier: NDArray[np.bool_]
    """The image seems to belong to none of the classes."""
    overview: Overview
