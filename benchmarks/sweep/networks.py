"""The networks of the sweep: the smallest member of each family."""

from dataclasses import dataclass, field
from typing import Literal

Origin = Literal["timm", "detection", "segmentation", "hub", "keras"]


@dataclass(frozen=True)
class Network:
    name: str
    origin: Origin = "timm"
    input_size: int = 64
    has_dynamic_size: bool = True
    """Whether the height and width are dynamic, in addition to the batch size."""
    dynamo: bool = False
    """Whether to use PyTorch's newer exporter, which takes several times as long."""
    options: dict[str, object] = field(default_factory=dict)

    @property
    def stem(self) -> str:
        return self.name.rpartition("/")[2]


def _make_static_network(
    name: str, input_size: int, dynamo: bool = False, **options: object
) -> Network:
    """Returns a timm network that is built for one input size."""
    return Network(name, "timm", input_size, False, dynamo, {"img_size": input_size, **options})


_DYNAMIC_SIZE_NAMES = """
    convnext_atto convnextv2_atto cpubone_nano cs3darknet_focus_s cspnext_tiny
    darknet17 densenetblur121d dla46_c dpn48b eca_resnext26ts edgenext_xx_small efficientnet_b0
    efficientnet_cc_b0_4e efficientvit_b0 ese_vovnet19b_dw fasternet_t0 fastvit_t8 fbnetc_100
    focalnet_tiny_srf gcresnext26ts gernet_s ghostnet_050 ghostnetv2_100 hardcorenas_a hgnetv2_b0
    hrnet_w18_small inception_next_atto lcnet_035 lcnetv2_small legacy_seresnet18 legacy_xception
    lowformer_b0 mambaout_femto mixnet_s mnasnet_small mobilenet_edgetpu_v2_xs mobilenetv1_100
    mobilenetv2_035 mobilenetv3_small_050 mobilenetv4_conv_small_035 mobileone_s0 mobilevit_xxs
    mobilevitv2_050 nextvit_small nf_regnet_b0 poolformer_s12 pvt_v2_b0 rdnet_tiny regnety_002
    repghostnet_050 repvgg_a0 repvit_m0_9 res2next50 resnest14d resnet10t resnetblur18 resnetv2_18
    resnetv2_50d_evos resnetv2_50d_frn rexnet_100 selecsls42 shvit_s1 skresnet18 starnet_s050
    swiftformer_xs tf_efficientnetv2_b0 tinynext_t tresnet_m twins_svt_small xception41
    xcit_nano_12_p16_224 caformer_s18 davit_tiny emo_1m iformer_t efficientvim_m1
"""

_TIMM = [
    *map(Network, _DYNAMIC_SIZE_NAMES.split()),
    Network("bat_resnext26ts", input_size=256, has_dynamic_size=False),
    Network("convmixer_1024_20_ks9_p14", input_size=84),
    Network("efficientformer_l1", input_size=224, has_dynamic_size=False),
    Network("halonet26t", input_size=256, has_dynamic_size=False, dynamo=True),
    Network("inception_resnet_v2", input_size=107),
    Network("inception_v3", input_size=107),
    Network("inception_v4", input_size=107),
    Network("lambda_resnet26t", input_size=128),
    Network("sequencer2d_s", input_size=56),
    Network("tiny_vit_5m_224", input_size=224, has_dynamic_size=False),
    Network("vgg11_bn", input_size=224, has_dynamic_size=False),
    Network("mobilenetv4_hybrid_medium_075", dynamo=True),
    Network("resnet18", dynamo=True),
    _make_static_network("botnet26t_256", 64),
    _make_static_network("cait_xxs24_224", 64),
    _make_static_network("coat_lite_tiny", 64),
    _make_static_network("coatnet_pico_rw_224", 64),
    _make_static_network("convit_tiny", 64),
    _make_static_network("crossvit_tiny_240", 240),
    _make_static_network("deit_tiny_distilled_patch16_224", 64),
    _make_static_network("efficientformerv2_s0", 64),
    _make_static_network("efficientvit_m0", 224),
    _make_static_network("eva02_tiny_patch14_224", 56),
    _make_static_network("gcvit_xxtiny", 224),
    _make_static_network("gmlp_ti16_224", 64),
    _make_static_network("hiera_tiny_224", 64),
    _make_static_network("levit_128s", 64),
    _make_static_network("maxvit_pico_rw_256", 64),
    _make_static_network("mixer_s32_224", 64),
    _make_static_network("mvitv2_tiny", 64),
    _make_static_network("nest_tiny", 64),
    _make_static_network("pit_ti_224", 64),
    _make_static_network("resmlp_12_224", 64),
    _make_static_network("swin_tiny_patch4_window7_224", 112),
    _make_static_network("swinv2_cr_tiny_224", 64),
    _make_static_network("swinv2_tiny_window8_256", 64),
    _make_static_network("tnt_s_patch16_224", 64),
    _make_static_network("visformer_tiny", 64),
    _make_static_network("vit_tiny_r_s16_p8_224", 64),
    _make_static_network("volo_d1_224", 64, dynamo=True),
    # These are stacks of identical blocks, so two blocks cover the same operators as twelve.
    _make_static_network("beit_base_patch16_224", 64, depth=2),
    _make_static_network("naflexvit_base_patch16_map", 64, dynamo=True, depth=2),
    _make_static_network("samvit_base_patch16_224", 64, depth=2, global_attn_indexes=[1]),
    _make_static_network("vit_relpos_small_patch16_224", 64, depth=2),
    _make_static_network("vit_small_patch16_dinov3", 64, dynamo=True, depth=2),
    _make_static_network("vit_tiny_patch16_224", 64, dynamo=True, depth=2),
    _make_static_network("vitamin_small_224", 64, depth=2),
]

_SMALL_INPUT: dict[str, object] = {"min_size": 96, "max_size": 160}
_ONE_STAGE: dict[str, object] = {
    "score_thresh": 0.001,
    "topk_candidates": 20,
    "detections_per_img": 10,
}
_TWO_STAGE = {
    **_SMALL_INPUT,
    "rpn_pre_nms_top_n_test": 20,
    "rpn_post_nms_top_n_test": 8,
    "box_score_thresh": 0.001,
    "box_detections_per_img": 2,
}

_TORCHVISION = [
    Network("fasterrcnn_mobilenet_v3_large_fpn", "detection", 96, options=_TWO_STAGE),
    Network("maskrcnn_resnet50_fpn", "detection", 96, options=_TWO_STAGE),
    Network("keypointrcnn_resnet50_fpn", "detection", 96, options=_TWO_STAGE),
    Network("retinanet_resnet50_fpn", "detection", 96, options=_SMALL_INPUT | _ONE_STAGE),
    Network("fcos_resnet50_fpn", "detection", 96, options=_SMALL_INPUT | _ONE_STAGE),
    # With the default image_std, untrained weights give every box a score of 1.
    Network("ssd300_vgg16", "detection", 96, options={"image_std": [8, 8, 8], **_ONE_STAGE}),
    Network("ssdlite320_mobilenet_v3_large", "detection", 96, options=_ONE_STAGE),
    Network("deeplabv3_mobilenet_v3_large", "segmentation"),
    Network("fcn_resnet50", "segmentation"),
    Network("lraspp_mobilenet_v3_large", "segmentation"),
]

_HUB = [
    Network("facebook/detr-resnet-50", "hub", 128),
    Network("facebook/dinov2-small", "hub", 56),
]

# The names are those of tests/python/references/tensorflow_keras.py.
_KERAS_NAMES = """
    convnext densenet efficientnet_v1 efficientnet_v2 inception inception_resnet mobilenet_v1
    mobilenet_v2 mobilenet_v3 nasnet resnet_v1 resnet_v2 vgg xception
"""

NETWORKS = {
    f"{network.origin}/{network.stem}": network
    for network in (
        *_TORCHVISION,
        *_HUB,
        *_TIMM,
        *(Network(name, "keras") for name in _KERAS_NAMES.split()),
    )
}
