"""The review as HTML: one file that needs nothing else, or the body of the console's screen."""

from collections.abc import Callable
from functools import cache

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from inferwatch.report.rendering import create_environment
from inferwatch.review import week, words
from inferwatch.review.model import Fault, Review


@cache
def _environment() -> Environment:
    environment = create_environment(PackageLoader("inferwatch.review"))
    environment.globals.update(words=words, weeks=week)
    return environment


def render(review: Review) -> str:
    return _environment().get_template("page.html").render(review=review, body=body_of(review))


def body_of(review: Review, link_to: Callable[[Fault], str] | None = None) -> Markup:
    return Markup(_environment().get_template("body.html").render(review=review, link_to=link_to))
