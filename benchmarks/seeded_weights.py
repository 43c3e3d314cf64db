"""Random weights under which an untrained network has activations like a trained one's."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

# The position of the `bias` parameter in each function that has one.
_BIAS_POSITIONS = {functional.conv2d: 2, functional.linear: 2, functional.batch_norm: 4}


class _ReluCentering(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """During a forward pass, shifts the bias before each ReLU so that its median input is 0."""

    _last_bias: torch.Tensor | None = None

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if position := _BIAS_POSITIONS.get(function):
            self._last_bias = args[position] if position < len(args) else kwargs.get("bias")
        elif function is functional.relu and self._last_bias is not None:
            median = args[0].median()
            self._last_bias -= median
            args[0].sub_(median)
            self._last_bias = None
        return function(*args, **kwargs)


def randomize_sparse(module: torch.nn.Module, batch_shape: tuple[int, ...]) -> None:
    """Randomizes `module` so that about half of each ReLU's outputs are zero, as after training.

    Speed can depend on activation sparsity, so the benchmarks use these weights.
    """
    with torch.no_grad():
        for norm in _randomize_parameters(module):
            # The fraction of zeros then varies between channels. If it were one half in every
            # channel, each layer would amplify rounding errors more. The range is bounded because
            # the next batch norm would amplify a channel that is almost always zero.
            norm.bias.uniform_(-1.5, 1.5)
        images = _make_pink_noise(batch_shape)
        with _ReluCentering():
            module(images)


def randomize_well_conditioned(module: torch.nn.Module, batch_shape: tuple[int, ...]) -> None:
    """Randomizes `module` so that most ReLU outputs are positive.

    Even a very deep network then barely amplifies rounding errors, so that correctness checks can
    use a tight tolerance.
    """
    with torch.no_grad():
        norms = _randomize_parameters(module)
        for norm in norms:
            norm.bias += 1
        if norms:
            module(torch.randn(batch_shape))


def _make_pink_noise(shape: tuple[int, ...]) -> torch.Tensor:
    """Returns noise with equal power in each octave of spatial frequency, like natural images.

    With batch norm statistics from white noise, the activations for real images would explode.
    """
    batch_size, channel_count, *size = shape
    noise = torch.zeros(shape)
    for octave in range(min(size).bit_length()):
        samples = torch.randn(batch_size, channel_count, 2**octave, 2**octave)
        noise += functional.interpolate(samples, size, mode="bilinear")
    return noise / noise.std()


def _randomize_parameters(module: torch.nn.Module) -> list[torch.nn.BatchNorm2d]:
    """Randomizes biases and gains, and returns the batch norms, set to record the next batch.

    Default initializers zero the biases and the gains of residual branches, which would hide the
    errors of those layers. With the default batch norm statistics, activations vanish or explode.
    """
    for name, parameter in module.named_parameters():
        kind = name.rpartition(".")[2]
        if kind in ("gamma", "skipinit_gain"):
            parameter.uniform_(0.3, 0.7)
        elif kind == "bias":
            parameter.normal_(0, 0.05)
        elif kind == "gain" or parameter.ndim == 1:
            parameter.uniform_(0.7, 1.3)

    module.eval()
    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1
        norm.train()
    return norms
