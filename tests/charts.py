"""Reads the charts of a report or of a console's page: their data from its HTML, and their lines from a browser."""

import json
import re
from itertools import groupby

from playwright.sync_api import expect


def chart_set(page):
    """The time axis, the gaps and the marks of the first set of charts."""
    return json.loads(re.search("data-set='([^']*)'", page)[1])


def series(figure):
    return json.loads(re.search("data-chart='([^']*)'", figure)[1])["series"]


def pieces(values):
    """The unbroken pieces of a line."""
    return [list(piece) for is_gap, piece in groupby(values, lambda value: value is None) if not is_gap]


def drawn_plot(page, index=0):
    """Brings a chart into view, and waits until it has its lines."""
    plot = page.locator(".plot").nth(index)
    plot.scroll_into_view_if_needed()
    expect(plot.locator("path.js-line").first).to_be_attached()
    return plot


def drawn_ranges(within):
    """The different time axes of the charts that have been drawn."""
    plots = within.locator(".js-plotly-plot")
    return set(map(tuple, plots.evaluate_all("(all) => all.map((each) => each.layout.xaxis.range)")))


def drag_across(page, plot, start_share, end_share):
    box = plot.bounding_box()
    page.mouse.move(box["x"] + start_share * box["width"], middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + end_share * box["width"], middle, steps=3)
    page.mouse.up()
