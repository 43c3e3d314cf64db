"""Architectures that timm and torchvision lack. Each network has one output."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn


def make_conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    activation: type = nn.ReLU,
) -> nn.Module:
    convolution = nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), activation())


def make_silu_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Module:
    return make_conv_block(in_channels, out_channels, kernel_size, stride, nn.SiLU)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class UNet(nn.Module):
    """Five resolutions, with transposed convolutions in the decoder."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 128, 256)
        down = list(pairwise((3, *widths)))
        up = list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(
            nn.Sequential(make_conv_block(a, b), make_conv_block(b, b)) for a, b in down
        )
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in up)
        self.up = nn.ModuleList(
            nn.Sequential(make_conv_block(a, b), make_conv_block(b, b)) for a, b in up
        )
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            x = block(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for upsample, block, skip in zip(self.upsample, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([upsample(x), skip], 1))
        return self.head(x)


class CrossStagePartial(nn.Module):
    """Half of the channels pass through residual blocks, and all results are concatenated."""

    def __init__(self, in_channels: int, out_channels: int, depth: int = 1) -> None:
        super().__init__()
        half = out_channels // 2
        self.split = make_silu_block(in_channels, out_channels, 1)
        self.blocks = nn.ModuleList(
            Residual(make_silu_block(half, half), make_silu_block(half, half)) for _ in range(depth)
        )
        self.merge = make_silu_block((2 + depth) * half, out_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.split(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.merge(torch.cat(parts, 1))


class Detector(nn.Module):
    """A YOLO-style detector: a box and 80 scores for each cell of three feature maps."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = make_silu_block(3, 16, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(
                make_silu_block(width // 2, width, stride=2), CrossStagePartial(width, width, depth)
            )
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.before_pools = make_silu_block(256, 128, 1)
        self.after_pools = make_silu_block(512, 256, 1)
        self.up = nn.ModuleList(CrossStagePartial(3 * width, width) for width in (128, 64))
        self.downsample = nn.ModuleList(
            make_silu_block(width, width, stride=2) for width in (64, 128)
        )
        self.down = nn.ModuleList(CrossStagePartial(3 * width, 2 * width) for width in (64, 128))
        self.heads = nn.ModuleList(
            nn.Sequential(make_silu_block(width, 80), make_silu_block(80, 80), nn.Conv2d(80, 84, 1))
            for width in (64, 128, 256)
        )

    def forward(self, x: Tensor) -> Tensor:
        pyramid = [self.stem(x)]
        for stage in self.stages:
            pyramid.append(stage(pyramid[-1]))
        pools = [self.before_pools(pyramid[-1])]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        top_down = [self.after_pools(torch.cat(pools, 1))]
        for stage, lateral in zip(self.up, pyramid[-2:-4:-1], strict=True):
            upsampled = nn.functional.interpolate(top_down[-1], scale_factor=2)
            top_down.append(stage(torch.cat([upsampled, lateral], 1)))
        bottom_up = [top_down.pop()]
        for downsample, stage in zip(self.downsample, self.down, strict=True):
            bottom_up.append(stage(torch.cat([downsample(bottom_up[-1]), top_down.pop()], 1)))
        predictions = [
            head(feature_map).flatten(2)
            for head, feature_map in zip(self.heads, bottom_up, strict=True)
        ]
        boxes, scores = torch.cat(predictions, 2).split([4, 80], 1)
        return torch.cat([boxes, scores.sigmoid()], 1)


def make_super_resolution() -> nn.Module:
    """Upscales an image by 3 with sub-pixel convolution."""
    return nn.Sequential(
        make_conv_block(3, 64, 5),
        make_conv_block(64, 32),
        nn.Conv2d(32, 27, 3, 1, 1),
        nn.PixelShuffle(3),
    )


def make_small_resnet() -> nn.Module:
    """A 20-layer ResNet for 32x32 images."""
    layers = []
    for in_channels, width in pairwise((3, 16, 32, 64)):
        layers.append(make_conv_block(in_channels, width, stride=1 if in_channels == 3 else 2))
        layers += [
            Residual(make_conv_block(width, width), make_conv_block(width, width)) for _ in range(3)
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


BUILDERS: dict[str, Callable[[], nn.Module]] = {
    "unet": UNet,
    "detector": Detector,
    "super_resolution": make_super_resolution,
    "small_resnet": make_small_resnet,
}
