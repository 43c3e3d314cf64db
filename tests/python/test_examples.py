"""Runs each example program on a small model, with two core groups and an OpenCL device."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import catamount
from benchmarks import caffe_files
from benchmarks.mxnet_files import Checkpoint
from examples import mxnet_checkpoint
from examples.demo import get_cat_image
from support import command, graphs, oracle, sample_images
from support import tensorflow_files as tf

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")

KERNEL = graphs.make_noise(7, 3, 1, 1) / 100


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("CATAMOUNT_LEASE_DIR", str(tmp_path))

    def run(name, *arguments, target="opencl"):
        options = ("--groups", 2, "--target", target)
        return command.check_output(sys.executable, "-m", f"examples.{name}", *arguments, *options)

    return run


@pytest.fixture
def image_paths(tmp_path):
    (tmp_path / "images").mkdir()
    return [sample_images.write_image(tmp_path / f"images/{seed}.jpg", seed) for seed in range(4)]


@pytest.fixture
def output_options(tmp_path):
    """The options that name the labels file and the output artifact."""
    (tmp_path / "labels.txt").write_text("\n".join(graphs.LABELS))
    return "--labels", tmp_path / "labels.txt", "-o", tmp_path / "saved.catm"


def assert_top_five(stdout, image_paths, source, **options):
    reference = catamount.compile(
        source, target="reference", labels=graphs.LABELS, cores=1, **options
    )
    expected = [
        prediction for image_path in image_paths for prediction in reference.classify(image_path)
    ]
    actual = re.findall(r"^probability=(\d\.\d{6}), class=(.*)$", stdout, re.MULTILINE)
    assert [label for _, label in actual] == [prediction.label for prediction in expected]
    assert [float(p) for p, _ in actual] == pytest.approx(
        [prediction.probability for prediction in expected], abs=1e-4
    )


def add_head_and_save(net, scores, prefix):
    pooled = net.add_node(
        "Pooling", "pool", scores, global_pool=True, pool_type="avg", kernel=(1, 1)
    )
    return net.save(prefix, net.add_node("Flatten", "flat", pooled))


def test_an_mxnet_checkpoint_is_saved_and_loaded(
    run_example, image_paths, output_options, tmp_path
):
    net = Checkpoint()
    operands = net.add_input(), net.add_weight("kernel", KERNEL)
    conv = net.add_node("Convolution", "conv", *operands, kernel=(1, 1), num_filter=7, no_bias=True)
    prefix = add_head_and_save(net, conv, tmp_path / "net")
    stdout = run_example("mxnet_checkpoint", prefix, *image_paths, "--size", 16, *output_options)
    options = {"shapes": {"data": graphs.SHAPE}, "preprocess": mxnet_checkpoint.PREPROCESS}
    assert_top_five(stdout, image_paths, prefix, **options)


@pytest.mark.parametrize("target", ["cascadelake", "opencl"])
def test_a_model_that_mxnet_quantized_stays_in_int8(
    run_example, image_paths, output_options, tmp_path, target
):
    net, fused = Checkpoint(), Checkpoint()
    ranges = {"min_calib_range": -3, "max_calib_range": 3}
    x, _ = net.add_node("_contrib_quantize_v2", "quantize", net.add_input(), **ranges)
    operands = (x, 0), net.add_weight("kernel", KERNEL * 100), (x, 1), (x, 2)
    y, _ = net.add_node("_sg_mkldnn_conv", "conv", *operands, quantized=1, **ranges)
    fused.add_node("Convolution", "conv", kernel=(1, 1), num_filter=7, no_bias=True)
    net.nodes[-1]["subgraphs"] = [fused.make_symbol([])]
    scores = net.add_node("_contrib_dequantize", "scores", (y, 0), (y, 1), (y, 2))
    prefix = add_head_and_save(net, scores, tmp_path / "net")
    stdout = run_example(
        "mxnet_int8", prefix, *image_paths, "--size", 16, *output_options, target=target
    )
    assert "layers in int8: 1\n" in stdout
    options = {"shapes": {"data": graphs.SHAPE}, "preprocess": "torchvision"}
    assert_top_five(stdout, image_paths, prefix, **options)


@pytest.mark.parametrize("processes", [(), ("--processes",)], ids=["threads", "processes"])
def test_a_saved_model_runs_on_each_group(
    run_example, image_paths, output_options, tmp_path, processes
):
    nodes = [
        tf.make_placeholder("x", (-1, 16, 16, 3)),
        tf.make_constant("axes", [1, 2], "int32"),
        tf.make_node("mean", "Mean", "x", "axes"),
        tf.make_node("read", "ReadVariableOp", "w"),
        tf.make_node("y", "MatMul", "mean", "read"),
    ]
    signature = tf.make_signature({"x": ("x:0", (-1, 16, 16, 3))}, {"y": ("y:0", (-1, 7))})
    variables = {"w": KERNEL[:, :, 0, 0].T}
    directory = tf.write_saved_model(
        tmp_path / "model", nodes, {"serving_default": signature}, variables
    )
    stdout = run_example("keras_groups", directory, *image_paths, *output_options, *processes)
    assert_top_five(stdout, image_paths, directory, preprocess="keras")
    if not processes:
        assert re.search(r"group 0: 3 tasks for .*second.*\ngroup 1: 2 tasks", stdout)


def test_the_migraphx_api_describes_and_runs_a_model(run_example, classifier, tmp_path):
    reference, expected = oracle.create_session(classifier), {}
    for seed in range(4):
        x = np.broadcast_to(graphs.make_noise(1, 3, 1, 1, seed=seed) * 9, graphs.SHAPE).copy()
        np.save(tmp_path / f"{seed}.npy", x)
        expected[tmp_path / f"{seed}.npy"] = oracle.run(reference, x)[0].argmax()
    assert run_example("migraphx_onnx", classifier, *expected).splitlines() == [
        "['x']",
        "{'x': float_type, {1, 3, 16, 16}, {768, 256, 16, 1}}",
        "[float_type, {1, 7}, {7, 1}]",
        *(f"{path}: class {prediction}" for path, prediction in expected.items()),
    ]


def test_a_caffe_network_is_quantized_partitioned_and_served(
    run_example, image_paths, output_options, tmp_path
):
    format_layer = caffe_files.format_layer
    data = "transform_param { crop_size: 16 mean_value: 104 mean_value: 117 mean_value: 123 }"
    conv = "convolution_param { num_output: 7 kernel_size: 1 bias_term: false }"
    text = (
        format_layer("Data", "data", tops="data label", params=data)
        + format_layer("Convolution", "conv", "data", params=conv)
        + format_layer("LRN", "norm", "conv")
        + format_layer(
            "Pooling", "pool", "norm", params="pooling_param { pool: AVE global_pooling: true }"
        )
        + format_layer("SoftmaxWithLoss", "loss", "pool label")
    )
    prototxt = caffe_files.write_network(tmp_path / "train_val.prototxt", text, {"conv": [KERNEL]})
    files = prototxt, prototxt.with_suffix(".caffemodel"), image_paths[0].parent, image_paths[0]
    stdout = run_example("caffe_service", *files, *output_options, "--port", 0, "--seconds", 0.2)

    response = json.loads(re.search(r'^\{.*"predictions".*', stdout, re.MULTILINE)[0])
    (prediction,) = catamount.compile(prototxt, labels=graphs.LABELS, cores=1).classify(
        image_paths[0], 1
    )
    assert response["predictions"][0]["label"] == prediction.label
    assert "p99" in stdout
    segments = catamount.load(output_options[-1], cores=1).describe().segments
    backend_and_precision = {
        layer.kind: (s.backend, layer.precision) for s in segments for layer in s.layers
    }
    assert backend_and_precision["lrn"][0] == "cpu"
    assert ("gpu", "int8") in backend_and_precision.values()


def test_boxes_are_in_image_coordinates(run_example, tmp_path):
    """The model detects a face in each white cell, with a box of twice the cell's size."""
    heads, outputs, weights = [], [], {"grey": np.full((1, 3, 1, 1), 1 / 765, np.float32)}
    for stride in 8, 16, 32:
        cells = (32 // stride) ** 2
        heads.append(f"""
            p{stride} = AveragePool<kernel_shape = [{stride}, {stride}],
                                    strides = [{stride}, {stride}]>(white)
            cls_{stride} = Reshape(p{stride}, column)
            obj_{stride} = Mul(cls_{stride}, cls_{stride})
            bbox_{stride} = Identity(box{stride})""")
        outputs += [f"float[1, {cells}, 1] {kind}_{stride}" for kind in ("cls", "obj")]
        outputs.append(f"float[1, {cells}, 4] bbox_{stride}")
        box = np.float32([0.5, 0.5, np.log(2), np.log(2)])
        weights[f"box{stride}"] = np.tile(box, (1, cells, 1))
    text = f"""faces (float[1, 3, 32, 32] x) => ({", ".join(outputs)})
        {{ white = Conv(x, grey) {"".join(heads)} }}"""
    model = graphs.write_model(
        tmp_path / "faces.onnx", text, column=np.int64([1, -1, 1]), **weights
    )

    image = Image.new("RGB", (128, 64))
    image.save(tmp_path / "empty.png")
    image.paste("white", (64, 32, 96, 64))
    image.paste("#eee", (32, 32, 64, 64))  # Its box overlaps the other's, and is suppressed.
    image.save(tmp_path / "face.png")
    stdout = run_example("detect_faces", model, tmp_path / "face.png", tmp_path / "empty.png")
    faces, no_faces = (json.loads(line)["faces"] for line in stdout.splitlines())
    assert [face["box"] for face in faces] == [[48, 16, 112, 80]]
    assert no_faces == []


def test_yunet_finds_the_astronauts_face(run_example, test_data):
    model = test_data / "models/onnx/yunet_s/yunet_s_320_320.onnx"
    stdout = run_example(
        "detect_faces", model, get_cat_image().with_name("astronaut.png"), target="cpu"
    )
    (face,) = json.loads(stdout)["faces"]
    assert face["box"] == pytest.approx([178, 62, 272, 178], abs=12)
