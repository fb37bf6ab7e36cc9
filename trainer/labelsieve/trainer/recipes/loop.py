"""What a recipe has of its job: progress, and loops that resume after a kill."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from labelsieve.progress import Stage, unreported
from labelsieve.trainer.finite import NonFiniteError

CHECKPOINT_SECONDS = 2.0
_FORMAT_VERSION = 1


@dataclass
class Learner:
    """All that a training loop carries from one pass to the next."""

    parameters: Mapping[str, Tensor]
    optimizer: torch.optim.Optimizer
    stepped: Callable[[], None]
    """Told of each step. It may raise to stop the training."""
    memory: dict[str, Tensor] = field(default_factory=dict)
    """Any other tensors, on the CPU."""

    def descend(self, loss: Tensor, rate: float) -> None:
        """Take one step of this size down `loss`."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        if not math.isfinite(value := loss.item()):
            raise NonFiniteError(f"the loss became non-finite ({value})")
        self.stepped()

    def state(self) -> dict[str, Tensor]:
        """Everything, by name."""
        tensors = {f"parameter/{name}": tensor for name, tensor in self.parameters.items()}
        tensors |= {f"memory/{name}": tensor for name, tensor in self.memory.items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
        return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Return to a `state`."""
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        with torch.no_grad():
            for name, tensor in groups.pop("parameter").items():
                self.parameters[name].copy_(tensor)
        self.memory.update(groups.pop("memory", {}))
        moments = {int(index): tensors for index, tensors in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


@dataclass(frozen=True)
class Session:
    """The defaults suit a caller who is not watching and will not resume."""

    seed: int = 0
    stage: Stage = unreported
    checkpoints: Path | None = None
    """A folder for this data and these settings alone."""
    report_noise: Callable[[float], None] = lambda share: None
    stepped: Callable[[], None] = lambda: None

    def passes(
        self, title: str, count: int, learner: Learner
    ) -> Iterator[tuple[int, np.random.Generator]]:
        """The numbers of the passes that are still to do, each with its own random generator.

        `learner` is restored first and saved between passes, so a loop that keeps no other state
        reaches the same result however often it is killed.
        """
        file = self.checkpoints and self.checkpoints / f"{title}.v{_FORMAT_VERSION}.safetensors"
        start = _resume(file, learner) if file else 0
        advance = self.stage(title, count)
        advance(start)
        saved = -math.inf
        for number in range(start, count):
            yield number, np.random.default_rng([self.seed, number, *title.encode()])
            if file and (number + 1 == count or time.monotonic() > saved + CHECKPOINT_SECONDS):
                _save(file, learner.state() | {"passes": torch.tensor(number + 1)})
                saved = time.monotonic()
            advance(1)


def cosine_rate(rate: float, number: int, count: int) -> float:
    """The step size of pass `number`, falling from `rate` toward 0."""
    return rate * (1 + math.cos(math.pi * number / count)) / 2


def shuffled_batches(count: int, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The numbers below `count` in random batches of at most `size`, as even as can be."""
    return np.array_split(rng.permutation(count), math.ceil(count / size))


def _resume(file: Path, learner: Learner) -> int:
    with suppress(FileNotFoundError, SafetensorError):  # Starting again gives the same result.
        state = safetensors.torch.load(file.read_bytes())
        done = int(state.pop("passes"))
        learner.restore(state)
        return done
    return 0


def _save(file: Path, state: dict[str, Tensor]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    partial.write_bytes(safetensors.torch.save(state))
    partial.replace(file)
