"""Output formatting and memory measurement that the benchmarks share."""

import platform
import re
from collections.abc import Iterable
from pathlib import Path

from benchmarks.job import format_baseline_versions


def print_environment() -> None:
    """Prints the CPU model and the versions of the baseline runtimes."""
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{match[1] if match else platform.machine()}; {format_baseline_versions()}", flush=True)


def read_memory_bytes(field: str, process_id: int | str = "self") -> int:
    """Returns a process's resident memory ("VmRSS") or its peak ("VmHWM"), with mapped files."""
    match = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process_id}/status").read_text())
    assert match
    return int(match[1]) * 1024


class Table:
    """A Markdown table that prints each row as soon as it is added."""

    def __init__(self, title: str, columns: dict[str, int]) -> None:
        """`columns` maps each heading to the minimum width of its column."""
        self._widths = [max(width, len(heading)) for heading, width in columns.items()]
        print(f"\n{title}\n")
        self.add_row(columns)
        self.add_row("-" * width for width in self._widths)

    def add_row(self, cells: Iterable[str]) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)
