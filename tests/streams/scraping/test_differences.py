"""A sample carries only the settings on which its group disagrees."""

import pytest

from detectors.samples import Scraper
from streams import wire
from streams.parsing.target_reader import TargetReader
from streams.scraping.grouping import ARGUMENTS_LABEL, GroupLabels, RoundBuilder, Scrape
from tests.scenes import REFUSED
from tests.servers import vllm_body


def answer(**config):
    labels = ",".join(f'{name}="{value}"' for name, value in ({"block_size": 16} | config).items())
    return TargetReader((), ()).read(f"{vllm_body()}vllm:cache_config_info{{{labels}}} 1\n", None)


def settings_of(*pods, builder=None):
    scrapes = [Scrape(f"chat-{n}", {"model": "chat"} | labels, result) for n, (labels, result) in enumerate(pods)]
    (round_,) = (builder or RoundBuilder(GroupLabels(), Scraper("a", "0"), 5000)).build(0, 0, scrapes)
    return [pod.settings for pod in wire.decode(wire.encode_round(round_)[0]).pods]


@pytest.mark.parametrize(
    ("name", "values", "differs"),
    [
        ("num_gpu_blocks", ("1000", "1000"), False),
        ("num_gpu_blocks", ("1000", "990", "1005"), False),
        ("num_gpu_blocks", ("1000", "985", "1015"), True),
        ("kv_cache_max_concurrency", ("12.01", "12.04"), False),
        ("gpu_memory_utilization", ("0.9", "0.91"), True),
        ("enable_prefix_caching", ("True", "False"), True),
    ],
)
def test_the_cache_config(name, values, differs):
    found = settings_of(*(({}, answer(**{name: value})) for value in values))
    assert found == [{name: value} if differs else None for value in values]


def test_a_pod_that_is_down_has_its_image_and_flags():
    up = {"image": "vllm:1", ARGUMENTS_LABEL: "--dtype=half", "max_num_seqs": "8"}
    down = {"image": "vllm:2", ARGUMENTS_LABEL: "--dtype=half --enforce-eager"}
    assert settings_of((up, answer()), (down, REFUSED)) == [
        {"image": "vllm:1", "--enforce-eager": "(absent)"},
        {"image": "vllm:2", "--enforce-eager": "(present)"},
    ]


@pytest.mark.parametrize("unknown", [{}, {ARGUMENTS_LABEL: "…"}, {ARGUMENTS_LABEL: "--block-size=…"}])
def test_what_is_unknown_is_no_difference(unknown):
    assert settings_of(({ARGUMENTS_LABEL: "--block-size=16"}, answer()), (unknown, answer())) == [None, None]


def test_a_change_shows_in_the_next_round():
    builder = RoundBuilder(GroupLabels(), Scraper("a", "0"), 5000)
    for cap in ("4", "4", "8", "16"):
        found = settings_of(({"max_num_seqs": cap}, answer()), ({"max_num_seqs": "16"}, answer()), builder=builder)
        assert found[0] == (None if cap == "16" else {"max_num_seqs": cap})
