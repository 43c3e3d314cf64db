"""SSD's PriorBox and DetectionOutput."""

import numpy as np
import pytest

import catamount
from benchmarks.caffe_files import format_input_layer, format_layer, write_network
from support import caffe
from support.oracle import assert_close

PRIORS = "min_size: 10.9 max_size: 40 aspect_ratio: [1, 4] variance: [0.1, 0.1, 0.2, 0.2]"


def format_prior_layers(params, map_shape=(1, 2)):
    text = format_input_layer("map", (1, 1, *map_shape)) + format_input_layer(
        "image", (1, 1, 50, 100)
    )
    return text + format_layer(
        "PriorBox", "priors", "map image", params=f"prior_box_param {{ {params} }}"
    )


def compute_prior_boxes(directory, params):
    model = catamount.compile(
        write_network(directory / "net.prototxt", format_prior_layers(params))
    )
    return model.run(model.sample_inputs())[0].reshape(2, -1, 4)


def test_priors_are_ordered_by_cell_then_size_then_aspect_ratio(tmp_path):
    corners, variances = compute_prior_boxes(tmp_path, PRIORS)
    half_sizes = np.array([(10, 10), (20, 20), (20, 5), (5, 20)]) / 2
    pixels = np.concatenate(
        [np.hstack([center - half_sizes, center + half_sizes]) for center in [(25, 25), (75, 25)]]
    )
    np.testing.assert_allclose(corners, pixels / (100, 50, 100, 50), 1e-6)
    np.testing.assert_allclose(variances, [[0.1, 0.1, 0.2, 0.2]] * 8, 1e-6)


def test_priors_apply_step_offset_img_size_and_clip(tmp_path):
    corners, variances = compute_prior_boxes(
        tmp_path, "min_size: 4 step: 9 offset: 0 img_size: 10 clip: true"
    )
    np.testing.assert_allclose(corners, [[0, 0, 0.2, 0.2], [0.7, 0, 1, 0.2]], 1e-6)
    np.testing.assert_allclose(variances, 0.1, 1e-6)


BOXES = np.array([[0, 0, 2, 2], [0, 0, 2, 3], [4, 4, 6, 8]], float)


def detect(directory, params, scores, offsets=None):
    """`scores` is [samples, 3 boxes, 3 classes]. Every variance is 0.5."""
    inputs = {
        "loc": np.zeros((len(scores), 12)) if offsets is None else np.array(offsets, float),
        "conf": np.reshape(scores, (len(scores), 9)),
        "priors": np.stack([BOXES.ravel(), np.full(12, 0.5)])[None],
    }
    text = "".join(format_input_layer(name, x.shape) for name, x in inputs.items())
    params = f"detection_output_param {{ num_classes: 3 confidence_threshold: 0.1 {params} }}"
    text += format_layer("DetectionOutput", "found", "loc conf priors", params=params)
    (detections,) = catamount.compile(write_network(directory / "net.prototxt", text)).run(inputs)
    assert detections.shape[:2] == (1, 1)
    return detections[0, 0]


SCORES = [
    [[0.9, 0.5, 0.3], [0.9, 0.6, 0.0], [0.9, 0.2, 0.8]],
    [[0.9, 0.0, 0.0], [0.9, 0.0, 0.4], [0.9, 0.0, 0.0]],
]


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ("", [(0, 1, 1), (0, 1, 2), (0, 2, 2), (0, 2, 0), (1, 2, 1)]),
        ("keep_top_k: 2", [(0, 1, 1), (0, 2, 2), (1, 2, 1)]),
        ("nms_param { top_k: 2 }", [(0, 1, 1), (0, 2, 2), (0, 2, 0), (1, 2, 1)]),
        (
            "nms_param { nms_threshold: 0.7 } keep_top_k: 3",
            [(0, 1, 1), (0, 1, 0), (0, 2, 2), (1, 2, 1)],
        ),
        ("background_label_id: 2 keep_top_k: 2", [(0, 0, 0), (0, 0, 2), (1, 0, 0), (1, 0, 2)]),
    ],
)
def test_detections_are_ordered_by_sample_then_class_then_score(tmp_path, params, expected):
    rows = [[n, label, SCORES[n][box][label], *BOXES[box]] for n, label, box in expected]
    np.testing.assert_allclose(detect(tmp_path, params, SCORES), rows, 1e-6)


def test_without_any_detection_each_sample_has_a_blank_row(tmp_path):
    assert detect(tmp_path, "", np.zeros((2, 3, 3))).tolist() == [[0] + [-1] * 6, [1] + [-1] * 6]


@pytest.mark.parametrize(
    ("params", "corners"),
    [
        ("", [4.5, 5, 6, 9]),
        ("variance_encoded_in_target: true", [5, 6, 6, 10]),
        ("code_type: CORNER_SIZE", [5, 8, 6, 12]),
        ("code_type: CENTER_SIZE", [5, 10 - 2 * np.e, 7, 10 + 2 * np.e]),
        ("share_location: false", [4.5, 5, 6, 9]),
    ],
)
def test_offsets_are_decoded_for_each_code_type(tmp_path, params, corners):
    offsets = [[0] * (32 if "share" in params else 8) + [1, 2, 0, 2]]
    (row,) = detect(tmp_path, params, [[0.0] * 8 + [1]], offsets)
    np.testing.assert_allclose(row[3:], corners, 1e-6)


@pytest.mark.frameworks
@pytest.mark.parametrize("code", ["CENTER_SIZE", "CORNER"])
def test_detections_match_opencv(tmp_path, code):
    random = np.random.default_rng(0)
    shapes = {"map": (1, 1, 5, 10), "image": (1, 1, 50, 100), "loc": (1, 800), "conf": (1, 800)}
    inputs = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    params = f"num_classes: 4 code_type: {code} share_location: true background_label_id: 0 "
    params += "nms_param { nms_threshold: 0.3 top_k: 60 } keep_top_k: 50 confidence_threshold: 0.2"
    # Unlike SSD, OpenCV keeps a size's fraction, and clips by default.
    text = format_prior_layers(PRIORS.replace("10.9", "10") + " clip: false", (5, 10))
    text += format_input_layer("loc", shapes["loc"]) + format_input_layer("conf", shapes["conf"])
    text += format_layer(
        "DetectionOutput",
        "found",
        "loc conf priors",
        params=f"detection_output_param {{ {params} }}",
    )
    prototxt = write_network(tmp_path / "net.prototxt", text)
    expected = caffe.run_in_opencv(prototxt, "none", inputs, ["found"], tmp_path)
    assert_close(catamount.compile(prototxt).run(inputs), expected)
