"""HVL's `paper` recipe: its risk-consistent estimator on LaFTer. Equations are the HVL paper's."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelsieve.datasets.dataset import ImageReader
from labelsieve.domain.evidence import ClassEmbeddings, Evidence
from labelsieve.encoders.prompts import PromptedTower
from labelsieve.encoders.towers import ImageEncoder, Towers
from labelsieve.errors import InputError
from labelsieve.pipeline.embedding import map_ahead
from labelsieve.trainer.data.augment import plain_view, strong_view
from labelsieve.trainer.data.soft_labels import Floats, Rows, SoftLabels, mean_logits, verdict_masks
from labelsieve.trainer.prompts.text_tower import fast_dtype
from labelsieve.trainer.recipes.loop import Learner, Session, shuffled_batches
from labelsieve.trainer.recipes.outcome import Outcome


@dataclass(frozen=True)
class HvlSettings:
    """The two papers' schedules."""

    epochs: int = 50
    """Of self-training, and again of learning from the answers."""
    batch: int = 50
    rate: float = 5e-4
    rate_steps: int = 3
    """The rate halves this many times, evenly spaced."""
    hybrid: float = 0.5
    """λ in Eq. 10."""
    prompt_tokens: int = 50
    text_steps: int = 500
    text_rate: float = 1e-3
    text_noise: float = 0.1
    label_smoothing: float = 0.1
    image_length: float = 10.0
    """LaFTer's head sees image embeddings at about this length, and text at unit length."""


def hybrid_weights(clip_logits: Tensor, logits: Tensor, possible: Tensor, hybrid: float) -> Tensor:
    """Eq. 8 to 10 on the `possible` classes. No gradient flows through the weights."""
    mixed = hybrid * clip_logits.softmax(dim=1) + (1 - hybrid) * logits.detach().softmax(dim=1)
    return F.normalize(mixed.clamp(min=1e-12) * possible, p=1, dim=1)


def risk(logits: Tensor, weights: Tensor, verified: Tensor) -> Tensor:
    """Eq. 6 and 7: the mean loss of the rows with a yes, plus that of the rejected rows."""
    losses = F.cross_entropy(logits, weights, reduction="none")
    means = ((losses * group).sum() / group.sum().clamp(min=1) for group in (verified, ~verified))
    return torch.stack(list(means)).sum()


class Lafter:
    """A linear head on an image tower with visual prompts, whose LayerNorms are trained too."""

    def __init__(
        self,
        towers: Towers,
        base: ClassEmbeddings,
        device: torch.device,
        settings: HvlSettings,
        session: Session,
    ) -> None:
        self._settings, self._preprocess, self._base = settings, towers.preprocess, base
        self._session = session
        self._tower = PromptedTower(copy.deepcopy(towers.visual), tokens=settings.prompt_tokens)
        start = np.random.default_rng(session.seed).uniform(-0.04, 0.04, self._tower.prompts.shape)
        self._tower.prompts.data = torch.from_numpy(start).float()
        self._student = ImageEncoder(self._tower, towers.preprocess).to(device).eval()
        self._teacher = ImageEncoder(self._tower.visual, towers.preprocess).to(device).eval()
        self._head = torch.tensor((base.macro + base.micro) / 2, device=device).requires_grad_()
        for parameter in self._tower.adapted().values():
            parameter.requires_grad_()

    def learn_from_text(self, texts: Floats, classes: Rows) -> None:
        """Train the head on the noised unit embeddings of `texts` about these `classes`."""
        settings, head = self._settings, self._head
        learner = Learner({"head": head}, torch.optim.AdamW([head]), self._session.stepped)
        targets = torch.from_numpy(classes).to(head.device)
        for _, rng in self._session.passes(
            "Training the head on text", settings.text_steps, learner
        ):
            noised = texts + settings.text_noise * rng.standard_normal(texts.shape, np.float32)
            logits = torch.from_numpy(noised).to(head) @ head.T
            loss = F.cross_entropy(logits, targets, label_smoothing=settings.label_smoothing)
            learner.descend(loss, settings.text_rate)

    def self_train(self, read: ImageReader, rows: Rows) -> None:
        """Without prompts and on a plain view, label each image for the student's strong view."""

        def loss(batch: Rows, plain: Tensor, strong: Tensor) -> Tensor:
            with torch.no_grad():
                guesses = self._logits(self._teacher, plain).argmax(dim=1)
            return F.cross_entropy(self._logits(self._student, strong), guesses)

        self._train("Self-training", loss, read, rows)

    def learn_from_answers(self, read: ImageReader, evidence: Evidence) -> Outcome:
        """Minimise the risk on the rows that have answers."""
        clip, shape = evidence.views[0], (len(evidence.keys), len(evidence.classes))
        possible, verified = map(torch.from_numpy, verdict_masks(evidence.answers, *shape))

        def weights(batch: Rows, logits: Tensor) -> Tensor:
            prior = torch.from_numpy(mean_logits(clip.prompts, clip.embeddings[batch])).to(logits)
            return hybrid_weights(prior, logits, possible[batch].to(logits), self._settings.hybrid)

        def loss(batch: Rows, plain: Tensor, strong: Tensor) -> Tensor:
            logits = self._logits(self._student, strong)
            return risk(logits, weights(batch, logits), verified[batch].to(logits.device))

        def believed(batch: Rows) -> Floats:
            logits = mean_logits(self._classifier(), self.embed(read, batch))
            return weights(batch, torch.from_numpy(logits)).numpy()

        self._train("Learning from the answers", loss, read, np.unique(evidence.answers.rows))
        encoder = {name: p.detach().cpu().numpy() for name, p in self._tower.adapted().items()}
        beliefs = SoftLabels.gather(believed, *shape)
        return Outcome(self._classifier(), beliefs, encoder=encoder, embed=self.embed)

    def embed(self, read: ImageReader, rows: Rows) -> Floats:
        """The unit embeddings of these rows, as a CLIP service on the tuned model gives them."""

        def pixels(images: list[bytes]) -> Tensor:
            return torch.stack([plain_view(self._preprocess, image) for image in images])

        batches = np.array_split(rows, -(-len(rows) // self._settings.batch))
        advance, parts = self._session.stage("Embedding with the tuned encoder", len(rows)), []
        for loaded in map_ahead(pixels, _read_batches(read, batches)):
            with torch.no_grad():
                parts.append(self._student(loaded.to(self._head.device)).cpu().numpy())
            advance(len(loaded))
        return np.concatenate(parts)

    def _train(
        self,
        title: str,
        loss: Callable[[Rows, Tensor, Tensor], Tensor],
        read: ImageReader,
        rows: Rows,
    ) -> None:
        settings, parameters = self._settings, {"head": self._head, **self._tower.adapted()}
        learner = Learner(parameters, torch.optim.AdamW(parameters.values()), self._session.stepped)
        for epoch, rng in self._session.passes(title, settings.epochs, learner):
            rate = settings.rate * 0.5 ** (epoch * (settings.rate_steps + 1) // settings.epochs)
            batches = [np.sort(rows[at]) for at in shuffled_batches(len(rows), settings.batch, rng)]
            seeds = [rng.integers(1 << 62, size=len(batch)).tolist() for batch in batches]
            loaded = map_ahead(self._views, zip(_read_batches(read, batches), seeds, strict=True))
            for batch, views in zip(batches, loaded, strict=True):
                learner.descend(loss(batch, *views), rate)

    def _views(self, batch: tuple[list[bytes], list[int]]) -> tuple[Tensor, Tensor]:
        plain = [plain_view(self._preprocess, image) for image in batch[0]]
        strong = [strong_view(self._preprocess, *pair) for pair in zip(*batch, strict=True)]
        return torch.stack(plain), torch.stack(strong)

    def _logits(self, encoder: ImageEncoder, pixels: Tensor) -> Tensor:
        device, dtype = self._head.device, fast_dtype(self._head.device)
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            embeddings = encoder(pixels.to(device))
        return self._settings.image_length * embeddings @ self._head.T

    def _classifier(self) -> ClassEmbeddings:
        rows = self._head.detach().cpu().numpy() * (
            self._settings.image_length / self._base.logit_scale
        )
        return replace(self._base, macro=rows, micro=rows)


def _read_batches(read: ImageReader, batches: Sequence[Rows]) -> Iterator[list[bytes]]:
    for batch in batches:
        images = []
        for image in read(batch.tolist()):
            if isinstance(image, InputError):
                raise InputError(f"an image that could be read before no longer can: {image}")
            images.append(image)
        yield images
