"""CLIP's ViT with the same output for less work, which is what the engines run."""

from typing import Any

import torch
from open_clip.transformer import ResidualAttentionBlock, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F


def accelerated(visual: nn.Module) -> nn.Module:
    """A faster equal of an image tower, or the tower itself if it is of another kind."""
    plain = (
        type(visual) is VisionTransformer
        and visual.pool_type == "tok"
        and visual.attn_pool is None
        and all(type(block) is ResidualAttentionBlock for block in visual.transformer.resblocks)
        and all(side % visual.patch_size[0] == 0 for side in visual.image_size)
    )
    return _FastVit(visual) if plain else visual


class _FastVit(nn.Module):
    """Embeds patches by one matrix product, and runs the last block for the class token alone."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = vit

    def forward(self, pixels: Tensor) -> Tensor:
        vit = self.vit
        (rows, columns), (height, width) = vit.grid_size, vit.patch_size
        patches = pixels.reshape(-1, 3, rows, height, columns, width).permute(0, 2, 4, 1, 3, 5)
        x = F.linear(patches.flatten(3).flatten(1, 2), vit.conv1.weight.flatten(1))
        x = torch.cat([vit.class_embedding.expand(x.shape[0], 1, -1), x], dim=1)
        x = vit.ln_pre(x + vit.positional_embedding)
        *blocks, last = vit.transformer.resblocks
        for block in blocks:
            x = _block(block, x, queries=x.shape[1])
        return vit.ln_post(_block(last, x, queries=1)[:, 0]) @ vit.proj


def _block(block: Any, x: Tensor, *, queries: int) -> Tensor:
    """A residual block's output for its first `queries` tokens."""
    attention = block.attn
    qkv = F.linear(block.ln_1(x), attention.in_proj_weight, attention.in_proj_bias)
    q, k, v = qkv.unflatten(2, (3 * attention.num_heads, -1)).transpose(1, 2).chunk(3, dim=1)
    mixed = F.scaled_dot_product_attention(q[:, :, :queries], k, v).transpose(1, 2).flatten(2)
    x = x[:, :queries] + block.ls_1(attention.out_proj(mixed))
    return x + block.ls_2(block.mlp(block.ln_2(x)))
