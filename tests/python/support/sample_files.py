"""Small seeded models and images, with the file names that the documentation uses."""

import shutil

import numpy as np

import catamount
from benchmarks import caffe_files
from benchmarks.mxnet_files import Checkpoint
from support import graphs, sample_images
from support import tensorflow_files as tf

KERNEL = graphs.make_noise(len(graphs.LABELS), 3, 1, 1) / 100
IMAGE_INPUT = "float[batch, 3, 224, 224] input"


def write_all(directory):
    (directory / "labels.txt").write_text("\n".join(graphs.LABELS))
    for index, label in enumerate(graphs.LABELS):
        for parent in directory / "photos", directory / "val" / label:
            parent.mkdir(parents=True, exist_ok=True)
            sample_images.write_image(parent / f"{index}.jpg", index)
    for name in "cat.jpg", "street.jpg":
        sample_images.write_image(directory / name)
    for write_models in (
        _write_onnx_models,
        _write_caffe_model,
        _write_mxnet_model,
        _write_tensorflow_models,
    ):
        write_models(directory)


def _write_onnx_models(directory):
    resnet = f"""resnet ({IMAGE_INPUT}) => (float[batch, 7] logits) {{
        conv = Conv<strides = [8, 8]>(input, kernel)
        pooled = GlobalAveragePool(conv)
        logits = Flatten(pooled)
    }}"""
    source = graphs.write_model(directory / "resnet50.onnx", resnet, kernel=KERNEL)
    model = catamount.compile(source, preprocess="torchvision", labels=graphs.LABELS, cores=1)
    model.save(directory / "resnet50.catm")
    for name in "int8.catm", "resnet50-v2.catm":
        shutil.copy(directory / "resnet50.catm", directory / name)
    (directory / "models").mkdir()

    points = f"""detector ({IMAGE_INPUT}) => (float[n, 2] points)
        {{ points = Reshape(input, pairs) }}"""
    source = graphs.write_model(directory / "detector.onnx", points, pairs=np.int64([-1, 2]))
    catamount.compile(source, preprocess="raw", cores=1).save(directory / "detector.catm")
    shrink = "custom (float[4] x) => (float[4] y) { y = Shrink<lambd = 0.5>(x) }"
    graphs.write_model(directory / "custom.onnx", shrink)


def _write_caffe_model(directory):
    conv = "convolution_param { num_output: 7 kernel_size: 1 bias_term: false }"
    pool = "pooling_param { pool: AVE global_pooling: true }"
    body = caffe_files.format_layer("Convolution", "conv", "data", params=conv)
    body += caffe_files.format_layer("Pooling", "pool", "conv", params=pool)
    data = caffe_files.format_layer(
        "Data", "data", tops="data label", params="transform_param { crop_size: 16 }"
    )
    loss = caffe_files.format_layer("SoftmaxWithLoss", "loss", "pool label")
    (directory / "deploy.prototxt").write_text(
        caffe_files.format_input_layer("data", graphs.SHAPE) + body
    )
    (directory / "train_val.prototxt").write_text(data + body + loss)
    (directory / "model.caffemodel").write_bytes(caffe_files.encode_caffemodel({"conv": [KERNEL]}))
    (directory / "imagenet_mean.binaryproto").write_bytes(
        caffe_files.encode_blob(np.ones(graphs.SHAPE))
    )


def _write_mxnet_model(directory):
    net = Checkpoint()
    operands = net.add_input(), net.add_weight("kernel", KERNEL)
    conv = net.add_node("Convolution", "conv", *operands, kernel=(1, 1), num_filter=7, no_bias=True)
    pooled = net.add_node("Pooling", "pool", conv, global_pool=True, pool_type="avg", kernel=(1, 1))
    net.save(directory / "resnet-50", net.add_node("Flatten", "flat", pooled))


def _write_tensorflow_models(directory):
    nodes = [
        tf.make_placeholder("x", (-1, 16, 16, 3)),
        tf.make_constant("axes", [1, 2], "int32"),
        tf.make_node("y", "Mean", "x", "axes"),
    ]
    signature = tf.make_signature({"x": ("x:0", (-1, 16, 16, 3))}, {"y": ("y:0", (-1, 3))})
    tf.write_saved_model(directory / "resnet50", nodes, {"serving_default": signature}, {})
    nodes = [
        tf.make_placeholder("IteratorGetNext", (-1,) * 4),
        tf.make_node("y", "Relu", "IteratorGetNext"),
    ]
    tf.write_frozen_graph(directory / "FSRCNN_x2.pb", nodes)
    np.save(directory / "low.npy", graphs.make_noise(1, 240, 320, 1))
