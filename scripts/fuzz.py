"""Runs each fuzz target for a given CPU time, and fails if any target crashes or times out.

DIRECTORY contains seeds/TARGET. The run adds corpus/TARGET, TARGET.log and the failing inputs.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path


def read_cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_target(options: argparse.Namespace, target: str) -> bool:
    """Returns whether `target` passed. Its time limit starts once all seeds have run."""
    directory: Path = options.directory
    corpus, log = directory / "corpus" / target, directory / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    command = [options.fuzzer, corpus, directory / "seeds" / target, "-print_final_stats=1"]
    command += [f"-artifact_prefix={directory}/{target}-", f"-timeout={options.timeout}"]
    command += [f"-seed={options.seed}", "-max_len=20000", "-mutate_depth=3", "-detect_leaks=0"]
    command += [f"-runs={options.runs}", "-report_slow_units=1000000"]
    if options.seed == 0:  # Weighting inputs by execution time is not reproducible.
        command.append("-entropic_scale_per_exec_time=1")
    start, seconds = None, 0.0
    with log.open("w") as output, tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        environment = {"CATAMOUNT_FUZZ_TARGET": target, "TMPDIR": scratch}
        with subprocess.Popen(command, stderr=output, env=os.environ | environment) as process:
            while process.poll() is None:
                seconds = read_cpu_seconds(process.pid)
                if start is None and "INITED" in log.read_text(errors="replace"):
                    start = seconds
                if start is not None and seconds - start >= options.seconds:
                    process.send_signal(signal.SIGUSR1)  # Exits after the current input.
                time.sleep(0.25)
    text = log.read_text(errors="replace")
    if process.returncode != 0:
        print(f"{target}: failed after {seconds:.0f} s; from {log}:\n{text[-6000:]}", flush=True)
        return False
    runs = int(re.findall(r"number_of_executed_units: (\d+)", text)[-1])
    print(f"{target}: {runs:,} inputs in {seconds:.0f} s of CPU", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--targets", nargs="+", help="default: every target that has seeds")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--runs", type=int, default=-1, help="maximum inputs per target")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0, help="0 selects a random seed")
    parser.add_argument("--timeout", type=int, default=30, help="timeout per input, in seconds")
    options = parser.parse_args()
    seeded_targets = sorted(
        path.name for path in (options.directory / "seeds").iterdir() if path.is_dir()
    )
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(partial(run_target, options), options.targets or seeded_targets))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
