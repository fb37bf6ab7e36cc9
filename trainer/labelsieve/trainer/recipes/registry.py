"""The four recipes, each from examples to a classifier. Importing this imports torch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from xxhash import xxh3_64

from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.evidence import Evidence, ModelId
from labelsieve.domain.job import JobSpec
from labelsieve.encoders.loading import choose_device, load_clip
from labelsieve.encoders.open_clip_towers import OpenClipTowers
from labelsieve.encoders.prompts import PromptedTower
from labelsieve.errors import InputError, PreconditionError
from labelsieve.trainer.data.examples import Examples
from labelsieve.trainer.data.features import Gatherer
from labelsieve.trainer.data.soft_labels import Rows, SoftLabels
from labelsieve.trainer.prompts.contexts import ClassPrompts
from labelsieve.trainer.prompts.text_tower import TextTower, is_causal
from labelsieve.trainer.recipes import fast, hvl_fast
from labelsieve.trainer.recipes.hvl_paper import HvlSettings, Lafter
from labelsieve.trainer.recipes.loop import Session
from labelsieve.trainer.recipes.outcome import Outcome
from labelsieve.trainer.recipes.srr_paper import Srr, SrrSettings

S = TypeVar("S", fast.FastSettings, SrrSettings, HvlSettings)


@dataclass(frozen=True)
class Trained:
    """An outcome, the rows that it came from, and the constants of its recipe."""

    outcome: Outcome
    examples: Examples
    evidence: Evidence
    settings: dict[str, Any]


def load_base(served: ModelId, spec: JobSpec) -> OpenClipTowers:
    """The model that ClipScoring runs. Raises `InputError` if the recipe cannot tune it."""
    towers = load_clip(served.name)
    if towers.id != served:
        raise PreconditionError(
            f"the CLIP service runs other weights than {served.name} has here, or a tuned encoder: "
            "start it on the base model, from the same files as the trainer has"
        )
    if (spec.method, spec.recipe) == ("hvl", "paper"):
        PromptedTower(towers.visual)
    elif spec.recipe == "paper" and not is_causal(towers.model):
        raise InputError(f"the prompts of {served.name} cannot be tuned: use the recipe fast")
    return towers


def data_digest(evidence: Evidence) -> str:
    """A digest of the images, their labels and answers, the classes and the models."""
    answers, state = evidence.answers, xxh3_64(evidence.classes.model_dump_json().encode())
    for array in (evidence.keys, evidence.labels, answers.rows, answers.labels, answers.yes):
        state.update(array.tobytes())
    for view in evidence.views:
        state.update(view.model.model_dump_json().encode())
    return state.hexdigest()


@dataclass(frozen=True)
class Recipes:
    """One job's means of training."""

    spec: JobSpec
    gatherer: Gatherer
    session: Session
    checkpoints: Path
    device: str

    def train(self, examples: Examples) -> Trained:
        """Run the recipe that the spec names."""
        towers = load_base(self.gatherer.backends.clip.model, self.spec)
        device = torch.device(choose_device(self.device))
        recipes: dict[str, Callable[[Examples, OpenClipTowers, torch.device], Trained]] = {
            "srr": self._srr_paper,
            "hvl": self._hvl_paper,
        }
        recipe = self._fast if self.spec.recipe == "fast" else recipes[self.spec.method]
        return recipe(examples, towers, device)

    def _fast(self, examples: Examples, towers: OpenClipTowers, device: torch.device) -> Trained:
        beliefs: SoftLabels | None = None
        if (examples.labels != NO_LABEL).any():
            examples, evidence, beliefs = self.gatherer.screened(examples)
        else:
            examples, evidence = self.gatherer.embedded(examples)
        if self.spec.method == "hvl" or beliefs is None:
            beliefs = hvl_fast.infer(evidence, beliefs, stage=self.session.stage)
        if (evidence.labels != NO_LABEL).any():
            self.session.report_noise(1 - float(np.nanmean(beliefs.of_labels(evidence.labels))))
        tower = None
        if is_causal(towers.model):
            tower = TextTower(towers.model, towers.tokenizer, device)
        else:
            examples = examples.noting(
                "This model's prompts cannot be tuned, so only its head was."
            )
        settings = self._scheduled(fast.FastSettings())
        outcome = fast.tune(evidence, beliefs, tower, settings, self._resuming(evidence))
        return Trained(outcome, examples, evidence, asdict(settings))

    def _srr_paper(
        self, examples: Examples, towers: OpenClipTowers, device: torch.device
    ) -> Trained:
        gatherer, settings = self.gatherer, self._scheduled(SrrSettings())
        if (unlabelled := _confirmed(examples) == NO_LABEL).any():
            reason = "it has no label, which this recipe needs"
            examples = examples.without(dict.fromkeys(np.flatnonzero(unlabelled).tolist(), reason))
        examples, views = gatherer.images(
            examples, "Embedding augmented views", views=settings.cached_views
        )
        firsts = replace(views, embeddings=views.embeddings[:, 0])
        examples, evidence = gatherer.evidence(examples, firsts)
        if gatherer.verifier is None:
            examples = examples.noting("There is no verifier, so the labels were not re-screened.")
        srr = Srr(
            ClassPrompts(TextTower(towers.model, towers.tokenizer, device), examples.classes),
            evidence.views[0].prompts,
            views.embeddings,
            _confirmed(examples),
            gatherer.backends.screening,
            partial(gatherer.similarities, examples) if gatherer.verifier else None,
            settings,
            examples.answers,
        )
        return Trained(srr.train(self._resuming(evidence)), examples, evidence, asdict(settings))

    def _hvl_paper(
        self, examples: Examples, towers: OpenClipTowers, device: torch.device
    ) -> Trained:
        examples, found = self.gatherer.images(examples, "Embedding images")
        examples, evidence = self.gatherer.evidence(examples, found)
        settings, session = self._scheduled(HvlSettings()), self._resuming(evidence)
        lafter = Lafter(towers, evidence.views[0].prompts, device, settings, session)
        lafter.learn_from_text(*self.gatherer.texts(examples))
        lafter.self_train(examples.dataset.read, np.arange(len(evidence.keys)))
        outcome = lafter.learn_from_answers(examples.dataset.read, evidence)
        return Trained(outcome, examples, evidence, asdict(settings))

    def _scheduled(self, settings: S) -> S:
        return replace(settings, epochs=self.spec.epochs or settings.epochs)

    def _resuming(self, evidence: Evidence) -> Session:
        """A session that resumes only from checkpoints of this very data."""
        return replace(self.session, checkpoints=self.checkpoints / data_digest(evidence))


def _confirmed(examples: Examples) -> Rows:
    """The given labels, with each yes in place of its row's."""
    labels, answers = examples.labels.copy(), examples.answers
    labels[answers.rows[answers.yes]] = answers.labels[answers.yes]
    return labels
