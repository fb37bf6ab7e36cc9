"""The check that keeps a NaN or an infinity out of every tuned model."""

import numpy as np
from numpy.typing import NDArray

from labelsieve.errors import LabelsieveError


class NonFiniteError(LabelsieveError):
    """Training produced a NaN or an infinity. Running it again would do the same."""

    reason = "NON_FINITE_LOSS"

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}, so no model was written: check that the base model's weights are whole, or "
            "try the other recipe"
        )


def check_finite(what: str, *arrays: NDArray[np.floating]) -> None:
    """Raise `NonFiniteError` if any of the arrays holds a NaN or an infinity."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise NonFiniteError(f"{what} became non-finite")
