"""ONNX's node tests: each passes, or is rejected as docs/operators.md documents."""

from support import operators_page


def test_node_cases_match_operators_page(tmp_path):
    page = operators_page.render(tmp_path)
    assert page == operators_page.PATH.read_text(), "run `make operators-page`"
