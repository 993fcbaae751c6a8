import os
import re

import pytest

from tests.support.manual import CHECKOUT, PAGES, prose, shell_lines, spans


def links(page):
    """The file, from the top of the checkout, and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if not re.match(r"\w+:", target):
            name, _, anchor = target.partition("#")
            yield (
                os.path.relpath((CHECKOUT / page).parent / name, CHECKOUT) if name else page,
                anchor,
            )


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{name}#{anchor}"
        for name, anchor in links(page)
        if not (CHECKOUT / name).exists() or (anchor and anchor not in anchors(name))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert PAGES.keys() - {name for name, _ in links("README.md")} == {"README.md"}


def test_files_that_are_named_exist():
    code = " ".join(text for page in PAGES for text in shell_lines(page) + spans(page))
    named = re.findall(r"(?<![\w/])(?:benchmarks|tests|deploy|systemd|docs)/[\w./*-]*", code)
    assert named
    assert [name for name in named if not any(CHECKOUT.glob(name))] == []
