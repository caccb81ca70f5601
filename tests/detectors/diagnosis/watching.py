"""Plays rounds into a window and its facts, as a group's detector does, but with no rules."""

from detectors.diagnosis.facts import Facts
from detectors.stats.baselines import Baselines
from detectors.window.group import Window
from tests.scenes import CHAT, rounds_of


def each_round(rounds):
    facts = Facts(Window(CHAT), Baselines())
    for round_ in rounds:
        facts.window.observe(round_.time_ms, round_)
        facts.begin_round()
        yield facts


def facts_after(rounds):
    *_, facts = each_round(rounds)
    return facts


def watched(*pods, seconds=120):
    """Returns the facts after the round at that second."""
    return facts_after(rounds_of(pods, seconds + 1))


def history(one, seconds=120):
    return watched(one, seconds=seconds).window.pods["chat-0"]
