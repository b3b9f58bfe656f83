"""Replaces the generated parts of a Markdown page."""

import re

BLOCK = re.compile(r"(<!-- measured: (?P<name>[\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(page: str, blocks: dict[str, str]) -> str:
    """A block that was not measured is emptied, so a page never mixes the figures of two runs."""

    def replace(match: re.Match[str]) -> str:
        text = blocks.get(match["name"])
        return match[1] + (f"\n{text}\n\n" if text else "") + match[3]

    return BLOCK.sub(replace, page)
