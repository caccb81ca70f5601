"""The rules' documentation, a section at a time. `runbooks.md` is a link to docs/rules.md."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup

OF_OWN_RULES = "your-own-rules"
_LINK = re.compile(r"\[([^\]]+)\]\((#?)([^)\s]+)\)")


class Runbook(NamedTuple):
    title: str
    html: Markup
    markdown: str


@cache
def runbooks() -> dict[str, Runbook]:
    """By rule, or for other sections by anchor. The one without a name is the introduction."""
    text = files("inferwatch.console").joinpath("runbooks.md").read_text(encoding="utf-8")
    sections = [each.partition("\n") for each in re.split(r"^## ", text.removeprefix("# "), flags=re.M)]
    names = [[""], *(re.findall(r"`(\w+)`", heading) or [_anchor(heading)] for heading, _, _ in sections[1:])]
    holders = {
        _anchor(subheading): of_section[0]
        for of_section, (_, _, body) in zip(names, sections, strict=True)
        for subheading in re.findall(r"^### (.+)", body, flags=re.M)
    }

    def served(link: re.Match[str]) -> str:
        """The manual's other pages are not served, and a subsection is on the page of its section."""
        return f"[{link[1]}](./{holders.get(link[3], link[3])})" if link[2] else link[1]

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    return {
        name: Runbook(
            heading.replace("`", ""), Markup(markdown.render(_LINK.sub(served, body))), _LINK.sub(r"\1", body)
        )
        for of_section, (heading, _, body) in zip(names, sections, strict=True)
        for name in of_section
    }


def _anchor(heading: str) -> str:
    return heading.lower().replace(" ", "-")
