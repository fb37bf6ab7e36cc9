"""A function of one tensor, and its gradient, as CUDA graphs: one launch each, not hundreds.

`torch.cuda.make_graphed_callables` does the same, but before torch 2.14 its capture fails if any
other thread uses the GPU meanwhile, as the model services in `serve all` do.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_WARM_UP_RUNS = 3


def graphed(function: Callable[[Tensor], Tensor], example: Tensor) -> Callable[[Tensor], Tensor]:
    """`function`, for arguments shaped as `example`. Off a GPU it stays as it is."""
    if not example.is_cuda:
        return function
    argument, stream = example.detach().clone().requires_grad_(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_RUNS):
            torch.autograd.grad(function(argument).sum(), argument)
    stream.synchronize()

    ahead, back = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(ahead, stream=stream, capture_error_mode="thread_local"):
        result = function(argument)
    incoming = torch.empty_like(result)
    with torch.cuda.graph(back, ahead.pool(), stream, capture_error_mode="thread_local"):
        (outgoing,) = torch.autograd.grad(result, argument, incoming)

    class Replay(torch.autograd.Function):
        reads = function  # The graphs read its tensors, which must not be freed.

        @staticmethod
        def forward(context: Any, value: Tensor) -> Tensor:
            argument.copy_(value)
            ahead.replay()
            return result.clone()

        @staticmethod
        def backward(context: Any, gradient: Tensor) -> Tensor:
            incoming.copy_(gradient)
            back.replay()
            return outgoing.clone()

    return Replay.apply
