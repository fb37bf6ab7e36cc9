"""An image tower adapted as LaFTer does it: shallow visual prompts and its own LayerNorms."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from open_clip.transformer import VisionTransformer
from torch import Tensor, nn

from labelsieve.errors import InputError, PreconditionError


class PromptedTower(nn.Module):
    """A ViT with `tokens` learned tokens after its patches. It shares `visual`'s parameters."""

    def __init__(self, visual: nn.Module, *, tokens: int = 50) -> None:
        super().__init__()
        if not isinstance(visual, VisionTransformer) or visual.pool_type != "tok":
            raise InputError("visual prompts need a ViT with a class token, such as ViT-B-32")
        self.visual = visual
        self.prompts = nn.Parameter(visual.proj.new_zeros(tokens, visual.conv1.out_channels))

    def forward(self, pixels: Tensor) -> Tensor:
        """Normalised pixels [images, 3, height, width] to embeddings, not of unit length."""
        tokens = self.visual._embeds(pixels)
        prompts = self.prompts.to(tokens.dtype).expand(tokens.shape[0], -1, -1)
        pooled, _ = self.visual._pool(self.visual.transformer(torch.cat([tokens, prompts], dim=1)))
        return pooled @ self.visual.proj

    def adapted(self) -> dict[str, nn.Parameter]:
        """What is trained and stored, by name: the prompts, and every LayerNorm's parameters."""
        return {"prompts": self.prompts} | {
            f"{path}.{name}": parameter
            for path, module in self.visual.named_modules()
            if isinstance(module, nn.LayerNorm)
            for name, parameter in module.named_parameters()
        }


def adapt(visual: nn.Module, weights: Mapping[str, NDArray[np.float32]]) -> PromptedTower:
    """`visual`, changed in place, with the stored values of `PromptedTower.adapted`."""
    tower = PromptedTower(visual, tokens=len(weights.get("prompts", ())))
    parameters = tower.adapted()
    shapes = {name: tuple(parameter.shape) for name, parameter in parameters.items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise PreconditionError("the tuned model's encoder weights do not fit its base model")
    for name, parameter in parameters.items():
        parameter.data = torch.tensor(weights[name], dtype=torch.float32)
    return tower.eval().requires_grad_(False)
