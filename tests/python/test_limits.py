"""Small files that exceed the limits in docs/limits.md are rejected."""

import re

import pytest

from support import hostile_files


@pytest.mark.parametrize("name", hostile_files.CASES)
def test_a_file_that_exceeds_a_limit_is_rejected_within_2_gb(tmp_path, name):
    write_model, error_pattern = hostile_files.CASES[name]
    status, stderr, _ = hostile_files.run_with_limits(write_model(tmp_path), tmp_path)
    assert status == 1
    assert re.search(error_pattern, stderr), stderr[-500:]
