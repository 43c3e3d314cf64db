"""The ResNet-50 architecture, with torchvision's layer names, independent of the file format."""

from typing import Protocol, TypeVar

_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_Value = TypeVar("_Value")


class LayerBuilder(Protocol[_Value]):
    def conv_norm(self, x: _Value, conv: str, norm: str, stride: int) -> _Value:
        """Adds a convolution without bias, padded by half its kernel size, and a batch norm."""

    def relu(self, x: _Value) -> _Value: ...

    def max_pool(self, x: _Value) -> _Value:
        """Adds 3x3 max pooling with stride 2 and padding 1."""

    def add(self, x: _Value, y: _Value, name: str) -> _Value: ...

    def head(self, x: _Value) -> _Value:
        """Adds global average pooling and the dense layer "fc"."""


def build_resnet50(builder: LayerBuilder[_Value], x: _Value) -> _Value:
    x = builder.max_pool(builder.relu(builder.conv_norm(x, "conv1", "bn1", 2)))
    for stage, block_count in enumerate(_BLOCKS_PER_STAGE, start=1):
        for block in range(block_count):
            prefix, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = builder.relu(builder.conv_norm(x, f"{prefix}.conv1", f"{prefix}.bn1", 1))
            y = builder.relu(builder.conv_norm(y, f"{prefix}.conv2", f"{prefix}.bn2", stride))
            y = builder.conv_norm(y, f"{prefix}.conv3", f"{prefix}.bn3", 1)
            if block == 0:
                x = builder.conv_norm(x, f"{prefix}.downsample.0", f"{prefix}.downsample.1", stride)
            x = builder.relu(builder.add(x, y, prefix))
    return builder.head(x)
