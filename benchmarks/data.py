"""The benchmark sets with their reference embeddings, and the kinds of label noise."""

import csv
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import ClassEmbeddings, Evidence, ModelId, ModelView
from labelsieve.domain.items import Split
from labelsieve.settings import Settings

SETS = ("cifar10n", "eurosat", "caltech", "steel")
HUMAN_COLUMNS = ("aggre", "random1", "worst")
MODELS = {
    "vit-b-32": "ViT-B-32-quickgelu:openai",
    "rn50": "RN50-quickgelu:openai",
    "siglip2": "ViT-B-16-SigLIP2:webli",
}
Labels = NDArray[np.int32]


@dataclass(frozen=True)
class LabelledSet:
    """Images with their true labels. `ids` are paths below `folder`."""

    name: str
    folder: Path
    classes: ClassList
    ids: NDArray[np.str_]
    truth: Labels
    splits: NDArray[np.uint8]
    human: dict[str, Labels]
    """Real crowd labels, by column. Only CIFAR-10N has any."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: NDArray) -> Self:
        """The set of these rows, given as indices or as a mask."""
        human = {column: labels[rows] for column, labels in self.human.items()}
        return replace(
            self, ids=self.ids[rows], truth=self.truth[rows], splits=self.splits[rows], human=human
        )

    def train(self) -> Self:
        """The rows outside the test split."""
        return self.take(self.splits != Split.TEST)

    def test(self) -> Self:
        """The rows of the test split."""
        return self.take(self.splits == Split.TEST)

    def sample(self, per_class: int | Sequence[int], seed: int) -> Self:
        """At most this many random rows of each true class."""
        rng = np.random.default_rng(seed)
        sizes = np.broadcast_to(per_class, len(self.classes))
        rows = [rng.permutation(np.flatnonzero(self.truth == c))[:n] for c, n in enumerate(sizes)]
        return self.take(np.sort(np.concatenate(rows)))

    def view(self, model: str) -> ModelView:
        """The view of a model of `MODELS`, over the rows that have a reference embedding."""
        place, embeddings = _reference(self.folder.parent / f"embeddings/{self.name}.{model}.npz")
        found = np.array([place.get(image, -1) for image in self.ids])
        rows = np.flatnonzero(found >= 0).astype(np.int32)
        return ModelView(class_embeddings(model, self.classes), rows, embeddings[found[rows]])

    def evidence(self, labels: Labels, models: Sequence[str] = ("vit-b-32", "siglip2")) -> Evidence:
        """What screening would be given, were `labels` the set's labels."""
        keys = np.array([xxh3_64_intdigest(image.encode()) for image in self.ids], np.uint64)
        views = tuple(self.view(model) for model in models)
        return Evidence(self.classes, labels.astype(np.int32), self.splits, keys, views)


def load(data: Path, name: str) -> LabelledSet:
    """The set `name` of `SETS`, from the data folder."""
    folder = data / name
    if (folder / "labels.csv").exists():
        table = read_table(folder / "labels.csv")
        ids = [row["image"] for row in table]
        columns = {column: [row[column] for row in table] for column in ("clean", *HUMAN_COLUMNS)}
    else:
        ids = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*/*"))
        columns = {"clean": [image.split("/")[1] for image in ids]}
    labels = sorted(set(columns["clean"]))
    indices = {c: np.searchsorted(labels, cells).astype(np.int32) for c, cells in columns.items()}
    named = data / f"{name}-classes.csv"
    names = {row["label"]: row["name"] for row in read_table(named)} if named.exists() else {}
    specs = tuple(ClassSpec(label=label, name=names.get(label, "")) for label in labels)
    known = {"train": Split.TRAIN, "test": Split.TEST}
    splits = np.array([known.get(image.split("/")[0], Split.NONE) for image in ids], np.uint8)
    truth = indices.pop("clean")
    return LabelledSet(
        name, folder, ClassList(classes=specs), np.array(ids), truth, splits, indices
    )


@functools.cache
def class_embeddings(model: str, classes: ClassList) -> ClassEmbeddings:
    """The embeddings of the product's own prompts, computed once and kept in the cache."""
    macro, micro = classes.macro_prompts(), classes.micro_prompts()
    digest = xxh3_64_hexdigest(repr((MODELS[model], macro, micro)).encode())
    path = Settings().cache / "benchmarks" / f"{digest}.safetensors"
    if not path.exists():
        encode, scale = _text_encoder(model)
        tensors = {
            "macro": encode(macro),
            "micro": unit(np.stack([encode(prompts).mean(axis=0) for prompts in micro])),
            "scale": np.array([scale], np.float32),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        safetensors.numpy.save_file(tensors, path)
    stored = safetensors.numpy.load_file(path)
    identity = ModelId(name=MODELS[model], revision="reference", preprocessing="open_clip")
    bias = np.zeros(len(classes), np.float32)
    return ClassEmbeddings(
        identity, stored["macro"], stored["micro"], bias, float(stored["scale"][0])
    )


def symmetric_noise(truth: Labels, rate: float, seed: int) -> Labels:
    """`rate` of each class's rows get the label of any other class."""
    rng = np.random.default_rng(seed)
    count = truth.max() + 1
    return _relabel(truth, rate, rng, (truth + rng.integers(1, count, len(truth))) % count)


def pair_noise(truth: Labels, rate: float, seed: int) -> Labels:
    """`rate` of the rows of class c + 1 get the label c."""
    return _relabel(truth, rate, np.random.default_rng(seed), (truth - 1) % (truth.max() + 1))


def lookalike_noise(truth: Labels, rate: float, seed: int, embeddings: NDArray) -> Labels:
    """`rate` of each class's rows get the other class whose mean embedding is nearest their own."""
    points = embeddings.astype(np.float32)
    means = unit(np.stack([points[truth == c].mean(axis=0) for c in range(truth.max() + 1)]))
    likeness = points @ means.T
    likeness[np.arange(len(truth)), truth] = -np.inf
    return _relabel(truth, rate, np.random.default_rng(seed), likeness.argmax(axis=1))


def long_tail(labelled: LabelledSet, ratio: float, seed: int) -> LabelledSet:
    """A sample whose class sizes fall geometrically, by `ratio` from largest to smallest."""
    sizes = np.bincount(labelled.truth).min() * np.geomspace(1, 1 / ratio, len(labelled.classes))
    shuffled = np.random.default_rng(seed).permutation(np.ceil(sizes).astype(int))
    return labelled.sample(shuffled.tolist(), seed)


def _relabel(truth: Labels, rate: float, rng: np.random.Generator, wrong: NDArray) -> Labels:
    labels = truth.copy()
    for c in np.unique(truth):
        rows = rng.permutation(np.flatnonzero(truth == c))
        chosen = rows[: int(rate * len(rows) + rng.random())]
        labels[chosen] = wrong[chosen]
    return labels


def unit(vectors: NDArray) -> NDArray[np.float32]:
    """The vectors scaled to length 1."""
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows of a CSV file."""
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@functools.cache
def _reference(path: Path) -> tuple[dict[str, int], NDArray[np.float16]]:
    with np.load(path) as stored:
        place = {image: row for row, image in enumerate(stored["ids"])}
        return place, unit(stored["embeddings"]).astype(np.float16)


@functools.lru_cache(maxsize=1)
def _text_encoder(model: str) -> tuple[Callable[[list[str]], NDArray[np.float32]], float]:
    import open_clip
    import tokenizers
    import torch

    name, weights = MODELS[model].split(":")
    network = open_clip.create_model(name, pretrained=weights).eval()
    if model == "siglip2":
        pieces = tokenizers.Tokenizer.from_pretrained(f"timm/{name}")
        pieces.enable_padding(pad_id=0, length=64)

        def tokenize(texts):
            plain = [re.sub(r"[^\w\s]", "", text.lower()) for text in texts]
            return torch.tensor([encoding.ids for encoding in pieces.encode_batch(plain)])
    else:
        tokenize = open_clip.get_tokenizer(name)

    @torch.inference_mode()
    def encode(texts):
        return unit(network.encode_text(tokenize(texts)).numpy())

    return encode, network.logit_scale.exp().item()
