"""A pod's revision, and what that runs, reach its round."""

import pytest

from detectors.samples import MAX_SETTINGS, Scraper
from streams import wire
from streams.discovery.pods import labels_of
from streams.parsing.cache_config import read_cache_config
from streams.parsing.target_reader import TargetReader
from streams.scraping.grouping import GroupLabels, RoundBuilder, Scrape

CONFIG = 'vllm:cache_config_info{block_size="16",engine="0",pod="chat-0"} 1.0\n'
BODY = f'# TYPE vllm:cache_config_info gauge\n{CONFIG}vllm:num_requests_running{{model_name="chat"}} 1\n'


def pods_of(*labels, **settings):
    scrapes = [Scrape(f"chat-{n}", each, TargetReader((), ()).read(BODY, None)) for n, each in enumerate(labels)]
    (round_,) = RoundBuilder(GroupLabels(**settings), Scraper("a", "0"), 5000).build(0, 0, scrapes)
    return [(pod.revision, pod.image, pod.cache_config) for pod in wire.decode(wire.encode_round(round_)[0]).pods]


def test_revisions_share_a_group_and_one_pod_of_each_describes_it():
    old, config = {"pod-template-hash": "5f9", "version": "1", "image": "vllm:1"}, {"block_size": "16"}
    assert pods_of(old, old, {"version": "2"}, {}) == [
        ("5f9", "vllm:1", config),
        ("5f9", None, None),
        ("2", None, config),
        (None, None, None),
    ]
    assert pods_of(old, revision=[]) == [(None, None, None)]


@pytest.mark.parametrize(
    ("types", "role"),
    [
        ({"component": "worker", "sub-component": "prefill"}, "prefill"),
        ({"component": "decode"}, "decode"),
        ({"component": "worker"}, None),
    ],
)
def test_dynamo_labels_give_the_role_and_the_revision(types, role):
    labels = {f"nvidia.com/dynamo-{name}-type": text for name, text in types.items()}
    labels |= {"nvidia.com/dynamo-worker-hash": "a1", "pod-template-hash": "5f9"}
    scrape = Scrape("chat-0", labels, TargetReader((), ()).read(BODY, None))
    (round_,) = RoundBuilder(GroupLabels(), Scraper("a", "0"), 5000).build(0, 0, [scrape])
    assert (round_.group.role, round_.pods[0].revision) == (role, "a1")


def test_kubernetes_gives_the_servers_image():
    containers = [{"name": "proxy", "image": "envoy"}, {"name": "vllm", "image": "vllm:1"}]
    assert labels_of({"metadata": {"namespace": "llm"}, "spec": {"containers": containers}})["image"] == "vllm:1"


@pytest.mark.parametrize("body", ["", CONFIG[:30], f"other_{CONFIG}", f"# {CONFIG}"])
def test_what_is_no_cache_config_is_passed_over(body):
    assert read_cache_config(body) is None


@pytest.mark.parametrize("before", ["", "# TYPE vllm:cache_config_info gauge\n"])
def test_the_cache_config_is_the_first_engines(before):
    engines = "".join(f'vllm:cache_config_info{{num_gpu_blocks="{100 + n}",engine="{n}"}} 1.0\n' for n in range(3))
    assert read_cache_config(f"{before}{engines}other 1\n") == {"num_gpu_blocks": "100"}


def test_a_cache_config_is_bounded():
    labels = ",".join(f'block_{n}="{"x" * 100}"' for n in range(200))
    config = read_cache_config(f"vllm:cache_config_info{{{labels}}} 1")
    assert (len(config), max(map(len, config.values()))) == (MAX_SETTINGS, 64)


@pytest.mark.parametrize(
    ("arguments", "cap"),
    [
        (["--max-num-seqs", "48"], 48),
        (["vllm serve m --max_num_seqs=8"], 8),
        (["--max-num-seqs", "$(N)"], None),
        ([], None),
    ],
)
def test_the_cap_in_a_pods_arguments_reaches_its_engines(arguments, cap):
    pod = {"metadata": {"namespace": "llm"}, "spec": {"containers": [{"name": "vllm", "args": arguments}]}}
    scrape = Scrape("chat-0", labels_of(pod), TargetReader((), ()).read(BODY, None))
    (round_,) = RoundBuilder(GroupLabels(), Scraper("a", "0"), 5000).build(0, 0, [scrape])
    assert round_.pods[0].engines[0].max_running == cap
