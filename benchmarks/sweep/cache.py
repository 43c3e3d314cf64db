"""Exports the networks of the sweep, and caches the files."""

from pathlib import Path

from benchmarks import frameworks
from benchmarks.sweep.networks import Network

KERAS_EXPORT_SCRIPT = Path(__file__).parents[2] / "tests/python/references/tensorflow_keras.py"


def get_exported_model(network: Network, directory: Path) -> Path:
    """Returns the path of the network's model, and exports it first if it is not cached."""
    directory /= network.origin
    directory.mkdir(parents=True, exist_ok=True)
    if network.origin == "keras":
        path = directory / network.stem
        if not path.with_suffix(".1.npz").exists():
            frameworks.run("tensorflow", KERAS_EXPORT_SCRIPT, directory, network.stem)
        return path
    path = directory / f"{network.stem}.onnx"
    if not path.exists():
        from benchmarks.sweep import from_torch  # Importing PyTorch takes seconds.

        from_torch.export_network(network, path)
    return path
