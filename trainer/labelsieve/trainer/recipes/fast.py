"""The `fast` recipe of both methods: prompts and a residual head, tuned to soft labels.

Those are Screening's posterior, whether it comes from labels, from answers or from both.

A step costs the same for any number of cached embeddings, so a few large steps do the work of the
papers' thousands of small ones.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelsieve.domain.evidence import ClassEmbeddings, Evidence, ModelView
from labelsieve.trainer.data.soft_labels import Rows, SoftLabels
from labelsieve.trainer.prompts.contexts import ClassPrompts
from labelsieve.trainer.prompts.text_tower import TextTower
from labelsieve.trainer.recipes.head import fit_head
from labelsieve.trainer.recipes.loop import TrainingLoop, TrainState, cosine_rate
from labelsieve.trainer.recipes.outcome import Outcome


@dataclass(frozen=True)
class FastSettings:
    """One set of constants serves all data."""

    epochs: int = 20
    """Steps of Adam on the contexts."""
    rate: float = 0.004
    classes_a_step: int = 128
    """The contexts are shared, so a step on a sample of the classes serves them all."""
    rows_a_step: int = 8192
    rows_for_even_trust: int = 400
    """With fewer rows than this, the head leans more on the untuned prompts than on the tuned."""
    prompt_share: float = 0.25
    """Of the final logits. The rest come from the head, with the prompts inside it."""


def tune(
    evidence: Evidence,
    base: ModelView,
    soft_labels: SoftLabels,
    tower: TextTower | None,
    settings: FastSettings,
    loop: TrainingLoop,
) -> Outcome:
    """A classifier on the `base` view. Without a `tower` the prompts stay as they are."""
    with_head = partial(fit_head, evidence, base, soft_labels)
    if tower is None:
        loop.progress.stage("Fitting the head")
        return Outcome(with_head(), soft_labels)
    prompts = ClassPrompts(tower, evidence.classes, deep=True)
    tuned = tune_prompts(prompts, base, soft_labels, settings, loop)
    loop.progress.stage("Fitting the head")
    trust = len(base.rows) / (len(base.rows) + settings.rows_for_even_trust)
    classifier = with_head(tuned=blend(base.prompts, tuned, trust))
    return Outcome(blend(classifier, tuned, settings.prompt_share), soft_labels, prompts.stored())


def blend(first: ClassEmbeddings, second: ClassEmbeddings, share: float) -> ClassEmbeddings:
    """The classifier whose logits lie this `share` of the way from the first's to the second's."""
    macro, micro, bias = (
        (1 - share) * getattr(first, name) + share * getattr(second, name)
        for name in ("macro", "micro", "bias")
    )
    return replace(first, macro=macro, micro=micro, bias=bias)


def tune_prompts(
    prompts: ClassPrompts,
    base: ModelView,
    soft_labels: SoftLabels,
    settings: FastSettings,
    loop: TrainingLoop,
) -> ClassEmbeddings:
    """Move both contexts so that each level's prompts alone predict `soft_labels`."""
    contexts, best = prompts.contexts, soft_labels.best()
    state = TrainState({"contexts": contexts}, torch.optim.Adam([contexts], betas=(0.8, 0.95)))
    advance = loop.progress.stage("Tuning the prompts", settings.epochs)
    for step, rng in loop.epochs("prompts", settings.epochs, state, advance):
        classes, rows = _sample(best, settings, rng)
        micro = [[prompts.micro[c][rng.integers(len(prompts.micro[c]))]] for c in classes]
        embed = prompts.embedder([prompts.macro[c] for c in classes] + micro)
        images = torch.from_numpy(base.embeddings[rows]).to(contexts) * base.prompts.logit_scale
        targets = torch.from_numpy(soft_labels.table[rows][:, classes].toarray()).to(contexts)
        loss = _cross_entropies(images, embed(contexts), targets)
        loop.step(state, loss, cosine_rate(settings.rate, step, settings.epochs))
    loop.progress.stage("Embedding the tuned prompts")
    return prompts.classifier(base.prompts, prompts.embedder(prompts.macro + prompts.micro))


def _cross_entropies(images: Tensor, texts: Tensor, targets: Tensor) -> Tensor:
    macro, micro = (F.cross_entropy(images @ level.T, targets) for level in texts.chunk(2))
    return macro + micro


def _sample(best: Rows, settings: FastSettings, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Some classes that have rows, and some of those rows."""
    classes = rng.permutation(np.unique(best))[: settings.classes_a_step]
    rows = rng.permutation(np.flatnonzero(np.isin(best, classes)))[: settings.rows_a_step]
    return np.sort(classes), rows
