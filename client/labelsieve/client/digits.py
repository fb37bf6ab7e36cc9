"""The demo's data: handwritten digits that come with scikit-learn, some of them mislabelled.

They are from the UCI set "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits

from labelsieve.domain.classes import ClassList, ClassSpec

IMAGES = 300
WRONG = 45
HELD_OUT = 100
CLASSES = ClassList(
    classes=tuple(ClassSpec(label=str(digit), name=f"digit {digit}") for digit in range(10)),
    template="a blurry handwritten {}.",
)


def write_digits(folder: Path, held_out: Path) -> dict[str, str]:
    """Write class folders of digits, always the same, and return the true label of each id.

    `held_out` gets further digits, all labelled rightly, to measure a tuned model on.
    """
    pixels, digits = load_digits(return_X_y=True)
    random = np.random.default_rng(0)
    given = digits[:IMAGES].copy()
    planted = random.choice(IMAGES, WRONG, replace=False)
    given[planted] = (given[planted] + random.integers(1, 10, WRONG)) % 10
    names = [f"{label}/{row:03}.png" for row, label in enumerate(given)]
    for row, name in enumerate(names):
        _draw(pixels[row], folder / name)
    for row in range(IMAGES, IMAGES + HELD_OUT):
        _draw(pixels[row], held_out / f"{digits[row]}/{row:03}.png")
    return {name: str(digits[row]) for row, name in enumerate(names)}


def _draw(pixels: NDArray[np.float64], path: Path) -> None:
    ink = np.pad(pixels.reshape(8, 8) / 16, 2)
    image = Image.fromarray((255 * (1 - ink)).astype(np.uint8))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.resize((96, 96), Image.Resampling.BICUBIC).save(path)
