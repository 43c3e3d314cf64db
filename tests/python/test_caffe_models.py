"""Real Caffe files, against Caffe's own outputs and against OpenCV."""

import numpy as np
import pytest

import catamount
from benchmarks import caffe_files
from support import caffe, command
from support.oracle import assert_close

TRAINED = [
    "mtcnn/det1.prototxt",
    "mtcnn/det2.prototxt",
    "ultraface_slim320/slim-320.prototxt",
    "waifu2x_srcnn/srcnn.prototxt",
]

# Each maps to its input height and width.
GRAPH_ONLY = {
    "bvlc_alexnet/deploy.prototxt": 227,
    "bvlc_googlenet/deploy.prototxt": 224,
    "densenet121/deploy_densenet121.prototxt": 224,
    "inception_v3/deploy_inception-v3.prototxt": 299,
    "mobilenet/mobilenet_deploy.prototxt": 224,
    "mobilenet/mobilenet_v2_deploy.prototxt": 224,
    "resnet50/resnet-50.prototxt": 224,
    "se_resnet50/SE-ResNet-50.prototxt": 224,
    "squeezenet_v1.1/squeezenet_v1.1.prototxt": 227,
}


@pytest.fixture
def models(test_data):
    return test_data / "models" / "caffe"


@pytest.fixture
def write_seeded_weights(tmp_path):
    """Writes weights for a prototxt, and deletes the large file afterwards."""
    path = tmp_path / "seeded.caffemodel"

    def write(prototxt, image_size, syntax="current"):
        blobs = caffe.make_seeded_blobs(prototxt, (3, image_size, image_size))
        path.write_bytes(caffe_files.encode_caffemodel(blobs, syntax))
        return path

    yield write
    path.unlink()


def make_random_inputs(model, batch):
    (declared,) = model.inputs
    shape = (batch, *declared.shape[1:])
    return {declared.name: np.random.default_rng(1).standard_normal(shape, np.float32)}


def assert_matches_opencv(model, prototxt, weights, directory, batch=2):
    """Compares before and after saving. `prototxt` must produce the model's outputs."""
    inputs = make_random_inputs(model, batch)
    # OpenCV names a convolution after its top.
    producers = {
        top: top if layer["type"] == ["Convolution"] else layer["name"][0]
        for layer in caffe.parse_layers(prototxt)
        for top in layer["top"]
    }
    names = [producers[output.name] for output in model.outputs]
    expected = caffe.run_in_opencv(prototxt, weights, inputs, names, directory)
    assert_close(model.run(inputs), expected)
    model.save(directory / "saved.catm")
    assert_close(catamount.load(directory / "saved.catm").run(inputs), expected)
    (directory / "saved.catm").unlink()


@pytest.mark.parametrize(
    "name", ["convolution", "inner_product", "lrn_channels", "pooling_ave", "pooling_max"]
)
def test_layer_matches_recorded_caffe_output(models, name):
    directory = models / "layer_tests"
    outputs = catamount.compile(directory / f"layer_{name}.prototxt").run(
        np.load(directory / "blob.npy")
    )
    expected = np.load(directory / f"layer_{name}.npy")
    # The files hold every blob with four axes.
    assert_close([outputs["output"].reshape(expected.shape)], [expected])


@pytest.mark.parametrize("name", TRAINED)
def test_a_trained_model_takes_any_batch(models, name):
    model = catamount.compile(models / name)
    (x,) = make_random_inputs(model, 2).values()
    rows = zip(model.run(x[:1]), model.run(x[1:]), strict=True)
    assert_close(model.run(x), [np.concatenate(pair) for pair in rows])


def test_mixed_syntaxes_are_rejected_as_in_caffe(models):
    with pytest.raises(
        catamount.ModelError, match=r"vgg-16.prototxt: the file mixes 'layer' with .*layers"
    ):
        catamount.compile(models / "vgg16_v1/vgg-16.prototxt")


@pytest.mark.frameworks
@pytest.mark.parametrize("name", TRAINED)
def test_trained_model_matches_opencv(models, tmp_path, name):
    prototxt = models / name
    weights = min(prototxt.parent.glob("*.caffemodel"), key=lambda file: file.stem != prototxt.stem)
    # OpenCV does not filter by phase.
    text = prototxt.read_text().split('layer {\n  name: "target"')[0]
    deploy = caffe_files.write_network(tmp_path / "deploy.prototxt", text)
    assert_matches_opencv(catamount.compile(prototxt), deploy, weights, tmp_path, batch=1)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", GRAPH_ONLY)
def test_classifier_matches_opencv(models, write_seeded_weights, tmp_path, name):
    weights = write_seeded_weights(models / name, GRAPH_ONLY[name])
    # A softmax hides all scores but the highest.
    scores = caffe.parse_layers(models / name)[-1]["bottom"][0]
    model = catamount.compile(models / name, weights, outputs=[scores, "prob"])
    batch = 1 if name.startswith("se_") else 2  # OpenCV's Axpy takes one sample.
    assert_matches_opencv(model, models / name, weights, tmp_path, batch)
    assert "transpose" not in [layer.kind for layer in model.describe().segments[0].layers[2:]]


@pytest.mark.frameworks
def test_ssd_matches_opencv(models, write_seeded_weights, tmp_path):
    prototxt = models / "ssd300_vgg/SSD300.prototxt"
    weights = write_seeded_weights(prototxt, 300)
    heads = ["mbox_loc", "mbox_conf_flatten", "mbox_priorbox"]
    model = catamount.compile(prototxt, weights, outputs=[*heads, "detection_out"])
    assert_matches_opencv(model, prototxt, weights, tmp_path, batch=1)


@pytest.mark.frameworks
@pytest.mark.parametrize(("name", "image_size"), [("bvlc_alexnet", 227), ("bvlc_googlenet", 224)])
def test_train_val_matches_deploy(models, write_seeded_weights, tmp_path, name, image_size):
    weights = write_seeded_weights(models / name / "deploy.prototxt", image_size)
    model = catamount.compile(models / name / "train_val.prototxt", weights)
    assert [(port.name, port.shape) for port in model.inputs] == [
        ("data", ("batch", 3, image_size, image_size))
    ]
    assert_matches_opencv(model, models / name / "deploy.prototxt", weights, tmp_path)


def make_deploy_text(train_val, image_size, softmax):
    """Returns `train_val` with a plain input and `softmax` in place of its data and loss layers."""
    blocks = train_val.read_text().split("\nlayer")[3:-2]
    header = (
        f'input: "data" input_dim: 1 input_dim: 3 input_dim: {image_size} input_dim: {image_size}'
    )
    return "\nlayer".join([header, *blocks]) + softmax


@pytest.mark.frameworks
def test_v1_training_net_matches_its_deploy_net(models, write_seeded_weights, tmp_path):
    prototxt = models / "nin_v1/nin.prototxt"
    weights = write_seeded_weights(prototxt, 224, "v1")
    softmax = 'layers { name: "prob" type: SOFTMAX bottom: "pool4" top: "prob" }'
    deploy = caffe_files.write_network(
        tmp_path / "deploy.prototxt", make_deploy_text(prototxt, 224, softmax)
    )
    assert_matches_opencv(catamount.compile(prototxt, weights), deploy, weights, tmp_path)


@pytest.mark.frameworks
def test_trained_net_without_a_deploy_file_matches_opencv(models, tmp_path):
    prototxt = models / "cifar10_m4/cifar10_m4_train_test.prototxt"
    text = make_deploy_text(prototxt, 32, caffe_files.format_layer("Softmax", "prob", "ip1"))
    deploy = caffe_files.write_network(tmp_path / "deploy.prototxt", text)
    model = catamount.compile(prototxt, shapes={"data": (2, 3, 32, 32)})
    assert_matches_opencv(model, deploy, next(prototxt.parent.glob("*.caffemodel")), tmp_path)


@pytest.mark.frameworks
def test_googlenet_compiles_to_int8_in_one_command(
    models, write_seeded_weights, test_data, tmp_path
):
    prototxt = models / "bvlc_googlenet/train_val.prototxt"
    images = sorted((test_data / "images/calibration").iterdir())[:16]
    (tmp_path / "images.txt").write_text("".join(f"{image}\n" for image in images))
    artifact = tmp_path / "googlenet.catm"
    options = ("--precision", "int8", "--calibrate", tmp_path / "images.txt", "-o", artifact)
    command.run_cli("compile", prototxt, write_seeded_weights(prototxt, 224), *options)
    model = catamount.load(artifact)
    (segment,) = model.describe().segments
    assert sum(layer.precision == "int8" for layer in segment.layers) >= 50
    assert len(model.classify(images[0])) == 5
