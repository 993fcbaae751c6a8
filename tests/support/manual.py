"""The README and the manual, taken apart."""

import re
import shlex
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(CHECKOUT)): path.read_text("utf-8")
    for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
}
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
_COMMAND = re.compile(r"(?:^|\$ |\| |sudo (?:-u \S+ |\w+=\S+ )?)meterveil (.*?)(?: [>|&#].*)?$")


def blocks(page, *languages):
    return [code for language, code in _FENCED.findall(PAGES[page]) if language in languages]


def prose(page):
    return _FENCED.sub("", PAGES[page])


def shell_lines(page):
    """The lines of shell blocks, indented or fenced."""
    indented = re.findall(r"^    (\S.*)", prose(page), re.M)
    fenced = "".join(blocks(page, "sh", "text", "console", "")).replace("\\\n", " ")
    return indented + fenced.splitlines()


def spans(page):
    """Code within sentences and tables."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def commands(lines):
    """The arguments of each call of meterveil. Optional parts in brackets are taken."""
    found = filter(None, map(_COMMAND.search, lines))
    return [shlex.split(re.sub(r"[][]", "", match[1])) for match in found]
