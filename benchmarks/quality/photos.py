"""Image sets with copies, clips and strangers in them.

Each is drawn from `source`, a folder of the benchmark data, and is the same for the same seed.
"""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from benchmarks.data import read_table

NO_CLASS = -1


@dataclass(frozen=True)
class Trap:
    """Encoded images, with labels that are indices into `names`."""

    images: list[bytes]
    given: NDArray[np.integer]
    truth: NDArray[np.integer]
    """`NO_CLASS` for an image that belongs to none."""
    group: NDArray[np.integer]
    """A number that the images made from one photo share."""
    names: list[str]


def copies(source: Path, seed: int) -> Trap:
    """96 right-labelled photos, each also saved again and brightened."""
    photos, truth, names = _draw(source, 6, 16, np.random.default_rng(seed))
    images = []
    for photo in photos:
        brighter = ImageEnhance.Brightness(opened(photo)).enhance(1.15)
        images += [photo.read_bytes(), jpeg(opened(photo), 75), jpeg(brighter, 90)]
    group = np.arange(len(photos)).repeat(3)
    return Trap(images, truth[group], truth[group], group, names)


def clips(source: Path, seed: int, frames: int = 10) -> Trap:
    """16 clips in four classes. Four whole clips, one of each class, have a wrong label."""
    rng = np.random.default_rng(seed)
    photos, truth, names = _draw(source, 4, 4, rng)
    given = truth.copy()
    given[::4] = (truth[::4] + rng.integers(1, 4, 4)) % 4
    images = [frame for photo in photos for frame in _clip(opened(photo), frames, rng)]
    group = np.arange(len(photos)).repeat(frames)
    return Trap(images, given[group], truth[group], group, names)


def strangers(source: Path, seed: int) -> Trap:
    """96 right-labelled photos, with three blank frames and three faces in their class folders."""
    rng = np.random.default_rng(seed)
    photos, truth, names = _draw(source, 6, 16, rng)
    faces = rng.choice(sorted((source.parent / "fer2013/images").iterdir()), 3, replace=False)
    images = [path.read_bytes() for path in (*photos, *faces)]
    images += [jpeg(Image.new("L", (256, 256), shade), 90) for shade in (0, 128, 255)]
    given = np.r_[truth, rng.integers(len(names), size=6)]
    return Trap(images, given, np.r_[truth, [NO_CLASS] * 6], np.arange(len(images)), names)


def _draw(
    source: Path, classes: int, each: int, rng: np.random.Generator
) -> tuple[list[Path], NDArray[np.integer], list[str]]:
    """`each` photos of some true classes, class by class, with their labels and the names."""
    if (source / "labels.csv").exists():
        rows = read_table(source / "labels.csv")
        table = {source / row["image"]: row.get("truth") or row["clean"] for row in rows}
    else:
        table = {path: path.parent.name for path in sorted(source.glob("train/*/*"))}
    names = sorted(rng.permutation(sorted({*table.values()} - {"Faces"}))[:classes].tolist())
    members = ([path for path in table if table[path] == name] for name in names)
    photos = [paths[i] for paths in members for i in rng.permutation(len(paths))[:each]]
    return photos, np.arange(classes).repeat(each), names


def _clip(photo: Image.Image, frames: int, rng: np.random.Generator) -> list[bytes]:
    """The camera pans and zooms while the light changes, and each frame is compressed anew."""
    ends = rng.uniform((0, 0, 0.75, 0.85), (1, 1, 0.95, 1.15), (2, 4))
    images = []
    for across, down, zoom, light in np.linspace(*ends, frames):
        corner = np.array([across, down]) * (1 - zoom)
        box = np.r_[corner, corner + zoom] * np.tile(photo.size, 2)
        frame = photo.resize(photo.size, Image.Resampling.BICUBIC, tuple(box))
        images.append(jpeg(ImageEnhance.Brightness(frame).enhance(light), rng.integers(70, 96)))
    return images


def opened(path: Path) -> Image.Image:
    """The image in a file, as RGB."""
    with Image.open(path) as image:
        return image.convert("RGB")


def jpeg(image: Image.Image, quality: int | np.integer) -> bytes:
    """The image as a JPEG file."""
    image.save(buffer := io.BytesIO(), "JPEG", quality=int(quality))
    return buffer.getvalue()
