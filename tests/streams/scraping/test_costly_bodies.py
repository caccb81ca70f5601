"""What one target's body may cost, and that the others do not pay for it."""

import asyncio
import threading
import tracemalloc

import pytest

from streams.parsing.ports import joined
from streams.parsing.target_reader import TargetReader
from streams.scraping.fetch import Fetcher
from tests.processes import PATIENCE_SECONDS
from tests.servers import serving, vllm_body
from tests.streams.scraping.test_scraper import targets

SIZE = 31 * 2**20
PHASE = 'kube_pod_status_phase{namespace="llm",pod="chat",phase="Running"} 1\n'


def read(body, kind=None):
    return TargetReader([], ["nvidia_com_gpu"]).read(body, kind)


@pytest.mark.parametrize("kind", [None, "model", "cluster", "router", "accelerator", "other"])
@pytest.mark.parametrize("start", ["", PHASE], ids=["bare", "as a cluster"])
def test_tiny_lines_are_refused_before_any_is_made(start, kind):
    body = start + "a 1\n" * (SIZE // 4)
    tracemalloc.start()
    try:
        problem = read(body, kind)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (problem.kind, problem.detail.endswith("000 lines")) == ("invalid_metrics", True)
    assert peak_bytes < 2**20


def test_ports_share_the_limit():
    assert read(joined(["a 1\n" * 100_000] * 64)).detail == "more than 400,000 lines"


def test_tiny_labels_and_escapes():
    assert read(("vllm:num_requests_running{" + 'a="",' * 10_000 + "} 1\n") * 600).detail.endswith("000 labels")
    assert read('{"' + "\\n" * 2**20 + '"} 1\n').detail.endswith("000 escapes")


def test_a_line_that_repeats_a_label_is_searched_once():
    assert read("kube_pod_status_phase{" + 'phase="Pending",' * 500_000 + "} 0\n").kind == "cluster"


@pytest.mark.slow
def test_the_largest_real_bodies_are_read():
    others = 'vllm:request_params_n_bucket{engine="0",le="1.0",model_name="chat"} 0.0\n' * 1000
    wide = "".join((vllm_body() + others).replace('"0"', f'"{n}"') for n in range(256))
    assert len(read(wide).models["chat"].engines) == 256
    assert read(PHASE * (SIZE // len(PHASE))).cluster.pending == []


def test_the_time_spent_on_a_large_body_is_not_held_against_others():
    parsed = threading.Event()

    async def both(large, healthy):
        async with Fetcher(PATIENCE_SECONDS) as fetcher:
            waiting = asyncio.create_task(fetcher.fetch(targets(healthy)[0]))
            await fetcher.fetch(targets(large)[0])
            # As if parsing had held the loop for longer than the timeout.
            loop = asyncio.get_running_loop()
            clock = loop.time
            loop.time = lambda: clock() + 2 * PATIENCE_SECONDS
            await asyncio.sleep(0)
            parsed.set()
            return await waiting

    with serving(lambda _: "a 1\n" * 100_000) as large, serving(lambda _: parsed.wait() and vllm_body()) as healthy:
        assert asyncio.run(both(large, healthy)) == vllm_body()
