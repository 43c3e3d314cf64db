"""Runs a Keras SavedModel on several core groups, from a pool of threads or of processes.

python -m examples.keras_groups resnet50/ images/*.jpg --groups 4 -o resnet50.catm
"""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import catamount
from examples.common import format_top_five, load_replicas, make_argument_parser, map_over_replicas


@cache
def get_process_replica(artifact: Path) -> catamount.Model:
    """Loads the model once per process. Each process leases a different core."""
    return load_replicas(artifact, 1)[0]


def classify_in_process(artifact: Path, image: Path) -> str:
    return format_top_five(get_process_replica(artifact), image)


def main() -> None:
    parser = make_argument_parser(__doc__)
    parser.add_argument("saved_model", type=Path)
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--processes", action="store_true", help="use one process per group")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the artifact to write")
    args = parser.parse_args()

    catamount.compile(
        args.saved_model, target=args.target, preprocess="keras", labels=args.labels
    ).save(args.output)

    if args.processes:
        # A GPU's driver does not survive a fork.
        with ProcessPoolExecutor(args.groups, get_context("spawn")) as pool:
            print(*pool.map(partial(classify_in_process, args.output), args.images), sep="\n")
        return

    replicas = load_replicas(args.output, args.groups)
    print(*map_over_replicas(format_top_five, replicas, args.images), sep="\n")

    # Models on one group are scheduled round-robin, and can be stopped and started independently.
    second_model = replicas[0].replicate(0, "second")
    replicas[0].stop()
    second_model.classify(args.images[0])
    replicas[0].start()
    for index, group in enumerate(catamount.core_groups()):
        print(f"group {index}: {group.turns} tasks for {', '.join(group.models)}")


if __name__ == "__main__":
    main()
