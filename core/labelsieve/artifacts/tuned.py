"""A tuned model: a classifier on one base model's embeddings, and the record of its making."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from xxhash import xxh3_64_hexdigest

from labelsieve.artifacts.bundle import Header, read_bundle, write_bundle
from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ClassEmbeddings, ModelId
from labelsieve.errors import PreconditionError

Weights = dict[str, NDArray[np.float32]]


class Correction(BaseModel):
    """A row that was trained as another class than its given or proposed `label`."""

    id: str
    label: str
    corrected: str
    confidence: float


class Record(BaseModel):
    """What a model was tuned on, how, and with what result."""

    job: str = ""
    """The id and the time of the job that made it."""
    spec: dict[str, Any] = {}
    """The job's spec, which names the data."""
    settings: dict[str, Any] = {}
    """The recipe's constants."""
    rows: int = 0
    data_digest: str = ""
    """Of the training images' bytes, their labels and the answers."""
    estimated_noise: float | None = None
    accuracy: float | None = None
    zero_shot_accuracy: float | None = None
    notes: list[str] = []
    skipped: dict[str, str] = {}
    """Why each row that could not be used was left out, by id."""
    corrections: list[Correction] = []


@dataclass(frozen=True)
class TunedModel:
    """The prediction for an image is the softmax of `embeddings.mean_logits`."""

    classes: ClassList
    embeddings: ClassEmbeddings
    """The tuned prompts with the head folded in. Their `model` is the base model."""
    contexts: Weights = field(default_factory=dict)
    """The learned context vectors, for the record: serving does not need them."""
    encoder: Weights = field(default_factory=dict)
    """What `encoders.prompts.adapt` changes in the image encoder; empty if it was left frozen."""
    record: Record = field(default_factory=Record)

    @property
    def space(self) -> ModelId:
        """The model whose image embeddings it classifies: the base, with `encoder` applied."""
        base = self.embeddings.model
        if not self.encoder:
            return base
        digest = xxh3_64_hexdigest(safetensors.numpy.save(self.encoder))
        return base.model_copy(update={"revision": f"{base.revision}+{digest}"})

    def check_served_by(self, model: ModelId, name: str) -> None:
        """Refuse the embeddings of any other model. `name` is what the user calls this one."""
        space = self.space
        if (model.revision, model.preprocessing) == (space.revision, space.preprocessing):
            return
        if self.encoder:
            raise PreconditionError(
                f"{name} has its own image encoder: start the CLIP service on its folder (--model)"
            )
        raise PreconditionError(
            f"{name} was tuned on {space.name} (weights {space.revision}, {space.preprocessing}), "
            f"and the CLIP service runs {model.name} (weights {model.revision}, "
            f"{model.preprocessing}): start it on the former, or tune again"
        )


class _Header(Header):
    format: str = "tuned model"
    format_version: int = 1
    base: ModelId
    logit_scale: float = Field(gt=0, allow_inf_nan=False)
    classes: ClassList
    record: Record


def write_tuned(url: str, model: TunedModel) -> None:
    """Write a new folder at a path or fsspec URL. It appears whole or not at all."""
    embeddings = model.embeddings
    header = _Header(
        base=embeddings.model,
        logit_scale=embeddings.logit_scale,
        classes=model.classes,
        record=model.record,
    )
    tensors = {"macro": embeddings.macro, "micro": embeddings.micro, "bias": embeddings.bias}
    for group, weights in (("contexts/", model.contexts), ("encoder/", model.encoder)):
        tensors |= {group + name: array for name, array in weights.items()}
    write_bundle(url, header, {name: array.astype(np.float32) for name, array in tensors.items()})


def read_tuned(url: str) -> TunedModel:
    """Read the folder at a path or fsspec URL."""
    header, tensors = read_bundle(url, _Header)
    macro, micro, bias = (tensors.get(name, np.zeros(0)) for name in ("macro", "micro", "bias"))
    count = len(header.classes)
    if macro.shape[:-1] != (count,) or micro.shape != macro.shape or bias.shape != (count,):
        raise PreconditionError(f"{url} is damaged: its weights do not fit its {count} classes")
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise PreconditionError(f"{url} is damaged: its weights hold a NaN or an infinity")
    contexts, encoder = (
        {name.removeprefix(group): a for name, a in tensors.items() if name.startswith(group)}
        for group in ("contexts/", "encoder/")
    )
    embeddings = ClassEmbeddings(header.base, macro, micro, bias, header.logit_scale)
    return TunedModel(header.classes, embeddings, contexts, encoder, header.record)
