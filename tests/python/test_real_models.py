"""Published model files, and the demo's trained ResNet-50."""

import numpy as np
import onnx
import pytest

import catamount
from examples import demo
from support import oracle

# Each file's input shape without the batch, and the largest value of its usual inputs.
FLOAT_FILES = {
    "micro_kws_quantized/micro_kws_m_static_fp32.onnx": ((1960,), 1),
    "mnist_8/model.onnx": ((1, 28, 28), 255),
    "sinet/SINet.onnx": ((3, 320, 320), 1),
    "super_resolution_10/model.onnx": ((1, 224, 224), 1),
    "yunet_s/yunet_s_320_320.onnx": ((3, 320, 320), 255),
}


@pytest.mark.parametrize("file", FLOAT_FILES)
def test_float_files_agree_with_onnx_runtime(test_data, tmp_path, file):
    shape, max_value = FLOAT_FILES[file]
    x = np.random.default_rng(0).random((4, *shape), np.float32) * max_value
    path = test_data / "models/onnx" / file
    oracle.assert_agrees_before_and_after_saving(path, [x[:1], x[1:]], tmp_path)


@pytest.mark.parametrize("case", range(3))
def test_mnist_gives_its_published_outputs(test_data, case):
    directory = test_data / "models/onnx/mnist_8"
    x, expected = (
        onnx.numpy_helper.to_array(onnx.load_tensor(directory / f"test_data_set_{case}/{end}_0.pb"))
        for end in ("input", "output")
    )
    oracle.assert_close(catamount.compile(directory / "model.onnx").run(x), [expected])


def test_the_demo_finds_a_cat(tmp_path, capfd):
    try:
        model, labels = demo.download_model(tmp_path)
    except OSError as error:
        pytest.skip(f"Hugging Face cannot be reached: {type(error).__name__}")
    demo.compile_and_classify(model, labels)
    best, *others = capfd.readouterr().out.splitlines()[-5:]
    assert best.endswith(" cat")
    assert all(line.startswith("probability=0.") for line in (best, *others))
