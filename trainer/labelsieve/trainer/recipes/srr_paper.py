"""SRR's `paper` recipe: the authors' released code, on cached views. Equations are the paper's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from labelsieve.domain.annotations import Annotations
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.domain.partition import RELEASED_CODE, Partition, PartitionOptions
from labelsieve.trainer.data.soft_labels import Floats, Rows, SoftLabels, verdict_masks
from labelsieve.trainer.prompts.contexts import ClassPrompts, Embed
from labelsieve.trainer.prompts.cuda_graph import graphed
from labelsieve.trainer.recipes.loop import Learner, Session, cosine_rate, shuffled_batches
from labelsieve.trainer.recipes.outcome import Outcome

Verify = Callable[[Rows, Rows], Floats]
"""The verifier's similarity of each of these rows to the micro prompt of its class."""


class Screener(Protocol):
    """The two calls of the Screening service that SRR makes."""

    def partition(
        self,
        macro: Floats,
        micro: Floats,
        labels: Rows,
        *,
        history: list[Floats],
        options: PartitionOptions,
    ) -> Partition: ...

    def rescreen(self, similarities: Floats, *, options: PartitionOptions) -> Floats: ...


@dataclass(frozen=True)
class SrrSettings:
    """The paper's schedule."""

    epochs: int = 200
    cached_views: int = 16
    views: int = 4
    """Of each image in a step, drawn from the cached ones."""
    batch: int = 32
    rate: float = 0.002
    first_rate: float = 1e-5
    momentum: float = 0.9
    weight_decay: float = 5e-4
    warm_up_epochs: int = 2
    screen_every: int = 2
    screenings_averaged: int = 5
    quality_threshold: float = 0.5
    """κ."""
    mixup: float = 4.0
    """Both parameters of the Beta distribution."""


def cross_entropy(log_p: Tensor, targets: Tensor) -> Tensor:
    """Eq. 2 for soft targets. `log_p` holds both levels' log-probabilities: [2, rows, classes]."""
    return -(targets * log_p).sum(dim=(0, 2)).mean()


def consistency(log_p: Tensor) -> Tensor:
    """Eq. 3."""
    macro, micro = log_p
    return ((macro.exp() - micro.exp()) * (macro - micro)).sum(dim=1).mean()


def entropy(log_p: Tensor) -> Tensor:
    """Eq. 4."""
    return cross_entropy(log_p, log_p.exp())


def imbalance(log_p: Tensor) -> Tensor:
    """KL(uniform ‖ each level's mean prediction), which keeps a class from taking every row."""
    log_mean = log_p.logsumexp(dim=1) - np.log(log_p.shape[1])
    return (-log_mean.mean(dim=1) - np.log(log_p.shape[2])).sum()


def mixup(
    images: Tensor, targets: Tensor, low: NDArray[np.bool_], alpha: float, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Blend each `low` row with a random row of the batch, keeping at least half of it."""
    draws = rng.beta(alpha, alpha, len(low))
    own = torch.from_numpy(np.where(low, np.maximum(draws, 1 - draws), 1)[:, None]).to(images)
    partners = rng.permutation(len(low))
    mixed = own * images + (1 - own) * images[partners]
    return F.normalize(mixed, dim=-1), own * targets + (1 - own) * targets[partners]


@dataclass
class Srr:
    """One training. `views` [rows, views, dimensions] are unit embeddings of augmented images."""

    prompts: ClassPrompts
    base: ClassEmbeddings
    views: NDArray[np.float16]
    labels: Rows
    screener: Screener
    verify: Verify | None
    settings: SrrSettings
    answers: Annotations = field(default_factory=Annotations)
    """No target ever goes against these."""

    def train(self, session: Session) -> Outcome:
        """Screen, rectify and re-screen every few epochs, and train on the result."""
        settings, learner = self.settings, self._learner(session)
        memory, embed = learner.memory, graphed(self.embedder(), self.prompts.contexts)
        for epoch, rng in session.passes("Tuning the prompts", settings.epochs, learner):
            since_warm = epoch - settings.warm_up_epochs
            if since_warm >= 0 and since_warm % settings.screen_every == 0:
                self.rectify(memory)
                self.rescreen(memory)
                session.report_noise(
                    float((memory["targets"].argmax(1).numpy() != self.labels).mean())
                )
            rate = (
                cosine_rate(settings.rate, epoch, settings.epochs) if epoch else settings.first_rate
            )
            for rows in shuffled_batches(len(self.labels), settings.batch, rng):
                images, targets = self._batch(rows, memory, rng)
                texts = embed(self.prompts.contexts).unflatten(0, (2, -1))
                log_p = (self.base.logit_scale * images @ texts.mT).log_softmax(dim=-1)
                learner.descend(self.loss(log_p, targets, warming=since_warm < 0), rate)
        rectified = memory["targets"].numpy()
        beliefs = SoftLabels.gather(lambda rows: rectified[rows], *rectified.shape)
        return Outcome(self.classifier(), beliefs, self.prompts.stored())

    def embedder(self) -> Embed:
        """What embeds every class's macro prompt, then every class's micro prompts."""
        return self.prompts.embedder(self.prompts.macro + self.prompts.micro)

    def classifier(self) -> ClassEmbeddings:
        """The prompts as they are now."""
        return self.prompts.classifier(self.base, self.embedder())

    def loss(self, log_p: Tensor, targets: Tensor, *, warming: bool) -> Tensor:
        """The training loss. Warm-up penalises confidence, to keep wrong labels' losses high."""
        if warming:
            return cross_entropy(log_p, targets) - 0.5 * entropy(log_p)
        return cross_entropy(log_p, targets) + 0.5 * consistency(log_p) + imbalance(log_p)

    def rectify(self, memory: dict[str, Tensor]) -> None:
        """Have the rows split into three segments by their losses, and take the new labels."""
        logits = self.classifier().logits(self.views.mean(axis=1, dtype=np.float32))
        history = list(memory["losses"].numpy())
        found = self.screener.partition(
            *logits, self.labels, history=history, options=RELEASED_CODE
        )
        kept = [*history, found.losses][1 - self.settings.screenings_averaged :]
        memory["losses"], memory["targets"] = (
            torch.tensor(np.stack(kept)),
            self._within_answers(torch.tensor(found.rectified)),
        )

    def rescreen(self, memory: dict[str, Tensor]) -> None:
        """Mark the rows whose new label the verifier doubts. It is asked of each pair only once."""
        if self.verify is None:
            return
        rows, classes = np.arange(len(self.labels)), memory["targets"].argmax(dim=1).numpy()
        asked = memory["similarities"].numpy()
        if len(new := rows[np.isnan(asked[rows, classes])]):
            asked[new, classes[new]] = self.verify(new, classes[new])
        recent = torch.cat([memory["recent"], torch.from_numpy(asked[rows, classes])[None]])
        memory["recent"] = recent[-self.settings.screenings_averaged :]
        quality = self.screener.rescreen(
            memory["recent"].mean(dim=0).numpy(), options=RELEASED_CODE
        )
        memory["low"] = torch.from_numpy(quality <= self.settings.quality_threshold)

    def _learner(self, session: Session) -> Learner:
        contexts, rows, classes = self.prompts.contexts, len(self.labels), len(self.base.bias)
        optimizer = torch.optim.SGD(
            [contexts], momentum=self.settings.momentum, weight_decay=self.settings.weight_decay
        )
        memory = {
            "targets": torch.zeros(rows, classes).scatter_(
                1, torch.tensor(self.labels).long()[:, None], 1
            ),
            "low": torch.zeros(rows, dtype=torch.bool),
            "losses": torch.zeros(0, rows),
            "recent": torch.zeros(0, rows),
            "similarities": torch.full((rows, classes), torch.nan),
        }
        memory["targets"] = self._within_answers(memory["targets"])
        return Learner({"contexts": contexts}, optimizer, session.stepped, memory)

    def _within_answers(self, targets: Tensor) -> Tensor:
        possible, _ = verdict_masks(self.answers, len(targets), targets.shape[1])
        return F.normalize(targets.clamp(min=1e-9) * torch.from_numpy(possible), p=1, dim=1)

    def _drawn(self, rows: Rows, rng: np.random.Generator) -> NDArray[np.float16]:
        order = rng.random((len(rows), self.views.shape[1])).argsort(axis=1)
        return self.views[rows[:, None], order[:, : self.settings.views]]

    def _batch(
        self, rows: Rows, memory: dict[str, Tensor], rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        images = torch.from_numpy(self._drawn(rows, rng)).flatten(0, 1).to(self.prompts.contexts)
        rows = np.repeat(rows, self.settings.views)
        targets, low = memory["targets"][rows].to(images), memory["low"].numpy()[rows]
        return mixup(images, targets, low, self.settings.mixup, rng)
