"""Exports the benchmarked networks to ONNX, and caches the files in a directory.

python -m benchmarks.model_set --models resnet50 --variants script dynamo-dynamic
"""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

from benchmarks.networks import ALL_NETWORKS, NETWORKS, SEEDED

DEFAULT_DIRECTORY = Path(os.environ.get("CATAMOUNT_MODEL_SET", "build/models"))

# PyTorch's two exporters, each with a static batch size of 1, with a dynamic batch size, and with
# a dynamic batch size, height and width if the network supports that.
VARIANTS = ("script", "script-batch", "script-dynamic", "dynamo", "dynamo-batch", "dynamo-dynamic")

# Part of the cached files' names. Increment it whenever benchmarks.seeded_weights changes.
_SEEDED_WEIGHTS_VERSION = 2


@dataclass(frozen=True)
class ModelSet:
    directory: Path = DEFAULT_DIRECTORY

    def get_onnx_file(self, name: str, variant: str) -> Path:
        """Returns the path of an exported network, and exports it first if it is not cached."""
        suffix = f"{variant}.onnx"
        if not self.get_cache_path(name, suffix).exists():
            from benchmarks import export  # Importing PyTorch takes seconds.

            self.directory.mkdir(parents=True, exist_ok=True)
            network = ALL_NETWORKS[name]
            # All variants must have the same weights as the first that was exported.
            module, source = export.build_module(network, download=not self.is_seeded(name))
            self._get_source_record(name).write_text(source + "\n")
            export.export_variant(module, network, variant, self.get_cache_path(name, suffix))
        return self.get_cache_path(name, suffix)

    def get_cache_path(self, name: str, suffix: str) -> Path:
        """Returns the path for a file that depends on the weights of the network `name`."""
        stem = f"{name}.{SEEDED}-v{_SEEDED_WEIGHTS_VERSION}" if self.is_seeded(name) else name
        return self.directory / f"{stem}.{suffix}"

    def get_weight_source(self, name: str) -> str | None:
        """Returns the weights' hub repository or SEEDED; None before the first export."""
        record = self._get_source_record(name)
        return record.read_text().strip() if record.exists() else None

    def is_seeded(self, name: str) -> bool:
        return self.get_weight_source(name) == SEEDED

    def _get_source_record(self, name: str) -> Path:
        return self.directory / f"{name}.weights.txt"


def add_model_directory_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model-directory",
        type=Path,
        default=DEFAULT_DIRECTORY,
        help="the directory that caches the exported ONNX files",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Export the model set to ONNX.")
    add_model_directory_option(parser)
    parser.add_argument("--models", nargs="+", choices=ALL_NETWORKS, default=list(NETWORKS))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    args = parser.parse_args()
    models = ModelSet(args.model_directory)
    for variant in args.variants:
        for name in args.models:
            print(models.get_onnx_file(name, variant), models.get_weight_source(name), flush=True)


if __name__ == "__main__":
    main()
