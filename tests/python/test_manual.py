"""The code blocks of README.md and docs/ run, and their links resolve."""

import os
import re

import pytest

from support import manual


def find_pages_with_code(tag):
    return [page for page in manual.PAGES if manual.read_code_blocks(page, f"(?:sh|python){tag}")]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
@pytest.mark.parametrize("page", find_pages_with_code(""), ids=lambda page: page.name)
def test_code_blocks_run(page, in_sample_directory):
    manual.run_page(page)


@pytest.mark.full
@pytest.mark.parametrize("page", find_pages_with_code(" full"), ids=lambda page: page.name)
def test_pytorch_code_blocks_run(page, in_sample_directory):
    manual.run_page(page, "full")


def test_documented_make_targets_exist():
    targets = re.findall(r"^([a-z-]+):", (manual.ROOT / "Makefile").read_text(), re.M)
    text = "".join(page.read_text() for page in manual.PAGES)
    assert set(re.findall(r"(?:`|^ *)make ([a-z-]+)", text, re.M)) <= set(targets)


def test_links_resolve():
    def list_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return [re.sub(r"[^\w -]", "", text).replace(" ", "-").lower() for text in headings]

    for page in manual.PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in list_anchors(target), (
                f"{page.name} links to {file}#{anchor}"
            )
