"""Runs clang-tidy on a build's sources, concatenating those of each target into one file.

clang-tidy spends most of its time parsing shared headers, once per translation unit, so one unit
per target is many times faster. The sources are concatenated, not included, because some checks
examine only the main file. File-local names and namespace-scope `using enum` declarations must
therefore be unique within a target.
"""

import argparse
import bisect
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# A macro directive resets the list of includes that readability-duplicate-include has seen.
SEPARATOR = "#undef CATAMOUNT_NEXT_FILE\n"


@dataclass
class TranslationUnit:
    """Sources that share their compiler flags and are checked together."""

    flags: tuple[str, ...]
    sources: list[Path]


def expand_unity_source(source: Path) -> list[Path]:
    """Returns the files that a CMake unity source includes, or any other `source` itself."""
    if source.parent.name != "Unity":
        return [source.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', source.read_text())]


def find_units(build_directory: Path, paths: list[Path]) -> list[TranslationUnit]:
    """Groups the sources under `paths` into units, largest first to balance the parallel jobs."""
    groups: dict[tuple[tuple[str, ...], Path | None], list[Path]] = defaultdict(list)
    for entry in json.loads((build_directory / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        # Clang has no -Wno-subobject-linkage.
        flags = tuple(flag for flag in command[1 : command.index("-o")] if "subobject" not in flag)
        for source in expand_unity_source(Path(entry["file"])):
            if any(source.is_relative_to(path) for path in paths):
                # A Highway source includes itself once per instruction set, so it is its own unit.
                standalone = source if "HWY_TARGET_INCLUDE" in source.read_text() else None
                groups[flags, standalone].append(source)
    units = [TranslationUnit(flags, sources) for (flags, _), sources in groups.items()]
    return sorted(units, key=lambda unit: -len(unit.sources))


def run_clang_tidy(source: Path, flags: tuple[str, ...]) -> tuple[bool, str]:
    """Returns whether `source` passes, and the diagnostics."""
    config = Path(__file__).parents[1] / ".clang-tidy"
    command = ["clang-tidy-22", "--quiet", f"--config-file={config}", str(source), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode == 0, result.stdout + result.stderr


def check_unit(unit: TranslationUnit, unity_source: Path) -> tuple[bool, str]:
    """Concatenates `unit` into `unity_source` and checks it. Diagnostics name the source lines."""
    if len(unit.sources) == 1:
        return run_clang_tidy(unit.sources[0], unit.flags)

    text = ""
    line_offsets = []
    for source in unit.sources:
        line_offsets.append(text.count("\n"))
        text += source.read_text() + "\n" + SEPARATOR
    unity_source.write_text(text)

    def map_location(match: re.Match[str]) -> str:
        line = int(match[1])
        index = bisect.bisect_left(line_offsets, line) - 1
        return f"{unit.sources[index]}:{line - line_offsets[index]}"

    include_flags = sorted({f"-iquote{source.parent}" for source in unit.sources})
    passed, diagnostics = run_clang_tidy(unity_source, (*unit.flags, *include_flags))
    return passed, re.sub(re.escape(str(unity_source)) + r":(\d+)", map_location, diagnostics)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("build", type=Path, help="a CMake build directory that has been built")
    parser.add_argument("paths", type=Path, nargs="+", help="the files and directories to check")
    arguments = parser.parse_args()

    units = find_units(arguments.build, [path.resolve() for path in arguments.paths])
    if not units:
        parser.error("the build has no source under these paths")
    output_directory = arguments.build.resolve() / "tidy"
    output_directory.mkdir(exist_ok=True)
    unity_sources = [output_directory / f"{index}.cc" for index in range(len(units))]

    status = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for passed, diagnostics in pool.map(check_unit, units, unity_sources):
            if not passed:
                print(diagnostics, flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
