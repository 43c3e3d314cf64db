"""Writes docs/operators.md from the importers' tables and a run of ONNX's node tests."""

import re
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

import onnx

import catamount
from support import node_cases

ROOT = Path(__file__).parents[3]
PATH = ROOT / "docs/operators.md"
# For each format: the files that hold its operator table, and the operators that are not in it.
TABLES = {
    "ONNX": ("onnx/operators.cc", {"If", "Loop"}),
    "MXNet": ("mxnet/operators.cc", set()),
    "Caffe": ("caffe/ops/*.cc", set()),
    "TensorFlow": ("tensorflow/operators.cc", set()),
}


def list_operators(name):
    pattern, others = TABLES[name]
    text = "".join(path.read_text() for path in (ROOT / "src/formats").glob(pattern))
    # A row starts with one name, or with a list of names.
    rows = re.findall(r'^ {6}\{\{?((?:"[\w.]+"[,}]\s*)+)', text, re.MULTILINE)
    names = {*re.findall(r"[\w.]+", " ".join(rows)), *others}
    return sorted(names, key=lambda operator: (operator.lower(), operator))


def _format_paragraph(text):
    return textwrap.fill(" ".join(text.split()), 120, break_on_hyphens=False)


def _format_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _get_tested_operator(case):
    names = case.get_operators() - {"Constant"} or {"Constant"}
    return names.pop() if len(names) == 1 else "several"


def _run_node_tests(directory):
    supported = set(list_operators("ONNX"))
    cases = node_cases.collect_cases()
    applicable = [
        case for case in cases if case.get_operators() <= supported and case.has_supported_types()
    ]
    passed, rejected = Counter(), Counter()
    for case in applicable:
        try:
            models = case.compile_variants(directory / "case.onnx")
        except catamount.ModelError as error:
            rejected[_get_tested_operator(case), str(error).rpartition(": ")[2]] += 1
            continue
        reference = (
            case.correct_expected_output() if case.name == node_cases.INCORRECT_CASE else case
        )
        try:
            for model in models:
                reference.check(model)
        except Exception as error:
            raise AssertionError(f"the node test {case.name} fails") from error
        passed[_get_tested_operator(case)] += reference is case

    rejections = [(name, count, reason) for (name, reason), count in sorted(rejected.items())]
    counts = ", ".join(f"{name} ({passed[name]})" for name in sorted(passed))
    return [
        "## ONNX's node tests",
        _format_paragraph(
            f"""`onnx` {onnx.__version__} generates {len(cases):,} node tests, of which
            {len(applicable):,} use only the operators above and [supported types](onnx.md#types).
            **{passed.total():,} of those pass** on the CPU at the standard's tolerances,
            {rejected.total()} are rejected at compile time, and one expects a wrong result.
            Each runs with its later operands as constants, and again with them as inputs wherever
            [that is allowed](onnx.md#shapes). Results are rounded to the test's own type."""
        ),
        _format_table(["Operator", "Rejected", "Reason"], rejections),
        _format_paragraph(
            f"""The test with the wrong expected result is `{node_cases.INCORRECT_CASE}`. It counts
            the part of a window that extends beyond the input as padding. ONNX Runtime does not,
            nor does the same test in `onnx` 1.19. With its divisors corrected, it passes."""
        ),
        _format_paragraph(f"Passing tests by operator: {counts}."),
    ]


def render(directory):
    sections = [
        "# Operators",
        _format_paragraph(
            """`make operators-page` writes this page from the importers' tables, and a test keeps
            it current. Any other operator is an error that names it. Each format's page lists the
            unsupported variants of these."""
        ),
    ]
    for name in TABLES:
        names = list_operators(name)
        listing = ", ".join(f"`{operator}`" for operator in names)
        sections += [
            f"## {name}",
            _format_paragraph(
                f"[{name} models]({name.lower()}.md) may use {len(names)}: {listing}."
            ),
        ]
    return "\n\n".join(sections + _run_node_tests(directory)) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PATH.write_text(render(Path(scratch)))
