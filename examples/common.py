"""Helpers that the examples share."""

import argparse
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import TypeVar

import catamount

_Replica = TypeVar("_Replica")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def make_argument_parser(description: str, target: str = "cpu") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--groups", type=int, default=1, help="the number of one-core groups")
    parser.add_argument("--target", default=target, help=f"the target (default: {target})")
    return parser


def load_replicas(artifact: Path, group_count: int) -> list[catamount.Model]:
    """Loads one replica on each of `group_count` one-core groups. Replicas share their weights."""
    catamount.set_core_groups([1] * group_count)
    return [catamount.load(artifact, group=group) for group in range(group_count)]


def map_over_replicas(
    function: Callable[[_Replica, _Item], _Result],
    replicas: Sequence[_Replica],
    items: Iterable[_Item],
) -> list[_Result]:
    """Distributes `items` round-robin, from a thread pool. Returns the results in input order."""
    with ThreadPoolExecutor(2 * len(replicas)) as pool:
        return list(pool.map(function, cycle(replicas), items))


def format_top_five(model: catamount.Model, image: Path) -> str:
    lines = (f"probability={p.probability:f}, class={p.label}" for p in model.classify(image))
    return "\n".join([str(image), *lines])


def echo_and_run(*command: str | Path) -> None:
    print(f"\n$ {shlex.join(map(str, command))}", flush=True)
    if status := subprocess.run(command, check=False).returncode:
        raise SystemExit(status)
