"""No two C++ files define a type with external linkage under the same qualified name.

The linker merges such types' inline members without a diagnostic, which corrupts one of them.
"""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]


def list_external_types(source):
    """Yields the qualified names of the namespace-scope types in clang-formatted `source`."""
    namespaces = []
    for line in source.splitlines():
        if match := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            namespaces.append(match[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif "" not in namespaces and (
            match := re.match(r"(?:struct|class|enum class) (\w+)( final)?( :.*)? \{", line)
        ):
            yield "::".join([*namespaces, match[1]])


def test_types_in_an_unnamed_namespace_are_not_external():
    source = "namespace a {\nnamespace {\nstruct B {};\n}  // namespace\nclass C : B {};"
    assert list(list_external_types(source)) == ["a::C"]


def test_each_external_type_has_one_definition():
    files_by_type = defaultdict(set)
    for directory in ("include", "src", "python/src"):
        for pattern in ("*.h", "*.cc"):
            for path in (ROOT / directory).rglob(pattern):
                for name in list_external_types(path.read_text()):
                    files_by_type[name].add(path)
    assert "catamount::Tensor" in files_by_type
    assert {name: files for name, files in files_by_type.items() if len(files) > 1} == {}
