"""Extracts and runs the code blocks of README.md and docs/.

`make test` runs each fenced `sh` or `python` block that has no tag after its language. A tag is the
pytest marker of the test that runs the block instead, or `shown` for a block that is never run.
"""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from support import command, server

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
DEFAULT_ADDRESS = "localhost:5000"

# The names that a page's Python code may use without defining them.
PRELUDE = """
import numpy as np
import catamount
x = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
batches = [x * scale for scale in range(1, 9)]
"""


def read_code_blocks(page, info_string):
    return re.findall(rf"^```{info_string}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


def run_page(page, tag=""):
    """Runs a page's shell commands in the working directory, and then its Python as one script.

    `catamount serve` keeps running on a free port, which replaces the default port in later code.
    """
    address = None

    def substitute_address(code):
        assert address or DEFAULT_ADDRESS not in code, "the page has started no server"
        return code.replace(DEFAULT_ADDRESS, address or "")

    with ExitStack() as servers:
        lines = (
            "".join(read_code_blocks(page, f"sh {tag}".strip())).replace("\\\n", "").splitlines()
        )
        for line in lines:
            if line.startswith("catamount serve "):
                arguments = shlex.split(line, comments=True)[2:]
                assert arguments.pop() == "&"
                address = servers.enter_context(server.serve(*arguments)).address
            else:
                shell_prelude = (
                    'set -o pipefail; curl() { command curl --fail --noproxy "*" "$@"; }'
                )
                command.check_output("bash", "-c", f"{shell_prelude}; {substitute_address(line)}")
        if script := "".join(read_code_blocks(page, f"python {tag}".strip())):
            command.run_python(
                PRELUDE + substitute_address(script).replace('target("gpu")', 'target("opencl")')
            )
