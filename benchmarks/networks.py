"""The definitions of the benchmarked networks."""

from dataclasses import dataclass, field

from benchmarks.images import PreprocessConfig

# The input name of every exported model.
INPUT = "input"
# The weight source of a network without trained weights.
SEEDED = "seeded"


@dataclass(frozen=True)
class Network:
    name: str
    timm_name: str | None
    """With a tag if trained weights exist. None for torchvision's and `custom_networks`."""
    input_size: int = 224
    has_dynamic_size: bool = True
    """Whether it accepts other heights and widths than `input_size`."""
    is_transformer: bool = False
    preprocessing: PreprocessConfig = field(default_factory=PreprocessConfig)
    transformers_repository: str | None = None
    """A hub repository with ViT weights in the Transformers layout, to use instead of timm's."""

    def get_input_shape(self, batch_size: int = 1) -> tuple[int, int, int, int]:
        return (batch_size, 3, self.input_size, self.input_size)


def _index_by_name(*networks: Network) -> dict[str, Network]:
    return {network.name: network for network in networks}


_VIT_MEAN = _VIT_STD = (0.5, 0.5, 0.5)

# The model set, on which the headline speed-ups are measured.
NETWORKS = _index_by_name(
    Network("resnet50", "resnet50.a1_in1k", preprocessing=PreprocessConfig(0.95)),
    Network("googlenet", None),
    Network("nfnet_f0", "dm_nfnet_f0.dm_in1k", input_size=192, preprocessing=PreprocessConfig(0.9)),
    Network("mobilenet_v2", "mobilenetv2_100.ra_in1k"),
    Network("efficientnet_b0", "efficientnet_b0.ra_in1k"),
    Network("convnext_tiny", "convnext_tiny.fb_in1k"),
    Network(
        "vit_small",
        "vit_small_patch16_224.augreg_in21k_ft_in1k",
        has_dynamic_size=False,
        is_transformer=True,
        preprocessing=PreprocessConfig(0.9, mean=_VIT_MEAN, std=_VIT_STD),
    ),
)

# Other architectures and input sizes, with seeded weights. They show whether speed-ups generalize.
EXTRA_NETWORKS = _index_by_name(
    Network("vgg16", "vgg16_bn", has_dynamic_size=False),
    Network("densenet121", "densenet121"),
    Network("inception_v3", "inception_v3", input_size=299),
    Network("regnety_800mf", "regnety_008"),
    Network("shufflenet_v2_x1_0", None),
    Network("mobilenet_v3", "mobilenetv3_large_100"),
    Network(
        "swin_tiny", "swin_tiny_patch4_window7_224", has_dynamic_size=False, is_transformer=True
    ),
    Network("unet", None, input_size=256),
    Network("detector", None, input_size=640),
    Network("super_resolution", None, input_size=360),
    Network("small_resnet", None, input_size=32),
)

# The trained classifiers on which accuracy is measured.
CLASSIFIERS = _index_by_name(
    Network("resnet18", "resnet18.a1_in1k", preprocessing=PreprocessConfig(0.95)),
    NETWORKS["mobilenet_v2"],
    NETWORKS["efficientnet_b0"],
    NETWORKS["resnet50"],
    Network(
        "vit_base",
        "vit_base_patch16_224",
        has_dynamic_size=False,
        is_transformer=True,
        preprocessing=PreprocessConfig(None, "bilinear", _VIT_MEAN, _VIT_STD),
        transformers_repository="google/vit-base-patch16-224",
    ),
)

ALL_NETWORKS = NETWORKS | EXTRA_NETWORKS | CLASSIFIERS
