"""Downloads a trained ResNet-50, compiles it, and classifies an image of a cat.

python -m examples.demo DIRECTORY
"""

import argparse
import json
from importlib.metadata import distribution
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file

from examples.common import echo_and_run
from examples.resnet50_onnx import build_resnet50_onnx

# timm's preprocessing for these weights: the crop is 95% of the shorter side.
PREPROCESS_FLAGS = ("--preprocess", "torchvision", "--interpolation", "bicubic", "--resize", "235")


def download_model(directory: Path) -> tuple[Path, Path]:
    """Writes the model, its labels and cat.jpg into `directory`. Raises OSError if offline."""
    weights = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    config = hf_hub_download("microsoft/resnet-50", "config.json")  # For its ImageNet labels.

    directory.mkdir(parents=True, exist_ok=True)
    model, labels = directory / "resnet50.onnx", directory / "labels.txt"
    onnx.save(build_resnet50_onnx(load_file(weights)), model)
    names = json.loads(Path(config).read_bytes())["id2label"]
    labels.write_text("".join(f"{names[str(index)]}\n" for index in range(len(names))))
    Image.open(get_cat_image()).save(directory / "cat.jpg", quality=95)
    return model, labels


def get_cat_image() -> Path:
    """Returns the path of scikit-image's "Chelsea the cat", by Stefan van der Walt (CC0)."""
    return Path(str(distribution("scikit-image").locate_file("skimage/data/chelsea.png")))


def compile_and_classify(model: Path, labels: Path) -> None:
    artifact = model.with_suffix(".catm")
    echo_and_run(
        "catamount", "compile", model, "-o", artifact, *PREPROCESS_FLAGS, "--labels", labels
    )
    echo_and_run("catamount", "run", artifact, model.with_name("cat.jpg"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the output directory")
    directory = parser.parse_args().directory
    try:
        model, labels = download_model(directory)
    except OSError as error:
        raise SystemExit(f"cannot download the model from Hugging Face: {error}") from None
    compile_and_classify(model, labels)


if __name__ == "__main__":
    main()
