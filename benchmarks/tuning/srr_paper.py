"""SRR `paper` on EuroSAT, beside CoOp, GCE and the paper's ablations, all from the same parts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.data import MODELS, LabelledSet
from benchmarks.tuning import common
from benchmarks.tuning.srr import KINDS, SHOTS
from labelsieve.artifacts.cache import Cache
from labelsieve.domain.evidence import ModelView
from labelsieve.inference.arrays import Floats
from labelsieve.pipeline.embedding import embed_images
from labelsieve.remote.connections import Connections
from labelsieve.remote.models import RemoteClip
from labelsieve.remote.screening import RemoteScreening
from labelsieve.settings import Settings
from labelsieve.stack import connect
from labelsieve.trainer.data.soft_labels import Rows
from labelsieve.trainer.prompts.contexts import ClassPrompts, Embed
from labelsieve.trainer.recipes.loop import TrainingLoop
from labelsieve.trainer.recipes.srr_paper import Srr, SrrSettings, cross_entropy


class NoRescreening(Srr):
    """Screening and rectification alone."""

    def rescreen(self, buffers: dict[str, Tensor]) -> None:
        pass


class NoRectification(NoRescreening):
    """Both levels of prompts, on the given labels."""

    def rectify(self, buffers: dict[str, Tensor]) -> None:
        pass


class MacroOnly(Srr):
    """Every step, with the macro prompts standing in for the micro ones."""

    def embedder(self) -> Embed:
        embed = self.prompts.embedder(self.prompts.macro)
        return lambda contexts: embed(contexts).repeat(2, 1)


class MicroOnly(Srr):
    """Every step, with the micro prompts standing in for the macro ones."""

    def embedder(self) -> Embed:
        embed = self.prompts.embedder(self.prompts.micro)
        return lambda contexts: embed(contexts).repeat(2, 1)


class CoOp(MacroOnly, NoRectification):
    """One context, and cross-entropy on the given labels."""

    def loss(self, log_p: Tensor, targets: Tensor, *, warming: bool) -> Tensor:
        return cross_entropy(log_p[:1], targets)


class Gce(CoOp):
    """CoOp with generalised cross-entropy, q = 0.7."""

    def loss(self, log_p: Tensor, targets: Tensor, *, warming: bool) -> Tensor:
        return (targets * (1 - torch.exp(0.7 * log_p[0])) / 0.7).sum(dim=1).mean()


VARIANTS: dict[str, Callable[..., Srr]] = {
    "srr": Srr,
    "coop": CoOp,
    "gce": Gce,
    "no-rescreening": NoRescreening,
    "no-rectification": NoRectification,
    "macro-only": MacroOnly,
    "micro-only": MicroOnly,
}


def similarities(verifier: ModelView, rows: Rows, classes: Rows) -> Floats:
    """SigLIP's cosines, of which the log-odds of its matching head are a linear function."""
    return (verifier.embeddings[rows] * verifier.prompts.micro[classes]).sum(axis=1)


def augmented(train: LabelledSet, connections: Connections, seed: int) -> np.ndarray:
    """The recipe's views of each image, from the CLIP service or the cache."""
    clip, images = RemoteClip(connections.to("clip")), (train.folder / i for i in train.ids)
    with Cache(connections.settings.cache) as cache:
        options = {"cache": cache, "views": SrrSettings.cached_views, "seed": seed}
        return embed_images(
            clip, (i.read_bytes() for i in images), len(train), **options
        ).embeddings


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--variants", nargs="+", choices=list(VARIANTS), default=["srr", "coop"])
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--rates", nargs="+", type=float, default=[0.25, 0.5])
    parser.add_argument("--epochs", type=int, default=SrrSettings.epochs)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pool, test = common.train_and_test(options.data, "eurosat")
    pool = common.described(pool, most=1)  # The paper has one micro prompt a class.
    train, settings = (
        pool.sample(SHOTS, options.seed),
        replace(SrrSettings(), epochs=options.epochs),
    )
    noises = [(kind, rate) for kind in options.kinds for rate in options.rates]
    with connect(Settings(model=MODELS["rn50"]), ["clip", "screening"]) as connections:
        views = augmented(train, connections, options.seed)
        common.print_header(["", *(f"{kind} {rate:.0%}" for kind, rate in noises)])
        for name in options.variants:
            row = []
            for kind, rate in noises:
                training = VARIANTS[name](
                    ClassPrompts(common.text_tower("rn50"), train.classes),
                    train.view("rn50").prompts,
                    views,
                    KINDS[kind](train.truth, rate, options.seed),
                    RemoteScreening(connections.to("screening")),
                    partial(similarities, train.view("siglip2")),
                    settings,
                )
                outcome = training.train(TrainingLoop(options.seed))
                row.append(common.accuracy(outcome.classifier, test, "rn50"))
            common.print_row([name, *row])


if __name__ == "__main__":
    main()
