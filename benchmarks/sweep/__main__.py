"""python -m benchmarks.sweep [--resume] [NAME...]"""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

# Set before ONNX Runtime is imported, which would otherwise send usage statistics.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from benchmarks.report import Table
from benchmarks.sweep.cache import get_exported_model
from benchmarks.sweep.check import Outcome, check_model
from benchmarks.sweep.networks import NETWORKS, Network

MIN_PASS_FRACTION = 0.98


def check_network(network: Network, directory: Path, reuses_passes: bool) -> Outcome:
    path = get_exported_model(network, directory)
    outcome_file = path.with_suffix(".outcome.json")
    if reuses_passes and outcome_file.exists():
        previous = Outcome(**json.loads(outcome_file.read_text()))
        if not previous.failure:
            return previous
    outcome = check_model(path)
    outcome_file.write_text(json.dumps(asdict(outcome)))
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare networks with their frameworks.")
    parser.add_argument(
        "names", nargs="*", help="substrings of network names, such as keras/ or swin"
    )
    parser.add_argument("--directory", type=Path, default=Path("build/sweep"))
    parser.add_argument(
        "--resume", action="store_true", help="skip the networks that passed before"
    )
    args = parser.parse_args()
    names = [name for name in NETWORKS if any(part in name for part in args.names or [""])]
    if not names:
        parser.error("no network name contains any of the given strings")

    columns = {"Network": 44, "Error": 7, "Dynamic dimensions": 0, "Interpreted": 20, "Failure": 0}
    table = Table("Relative RMS error against the framework, at two shapes", columns)
    pass_count = 0
    for name in names:
        outcome = check_network(NETWORKS[name], args.directory, args.resume)
        table.add_row(
            [
                name,
                f"{outcome.error:.0e}",
                outcome.dynamic_dimensions,
                outcome.interpreted_layers,
                outcome.failure,
            ]
        )
        pass_count += not outcome.failure
    print(f"\n{pass_count} of {len(names)} compile and match")
    return 0 if pass_count >= MIN_PASS_FRACTION * len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
