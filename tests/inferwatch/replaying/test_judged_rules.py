"""Which rules a replay says could judge its data."""

import json

import pytest

from inferwatch.config import load_config
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.replaying.session import Replay, read_files
from tests.servers import vllm_body

HOUR = 3600


@pytest.mark.parametrize(
    ("shown_seconds", "is_able"),
    [(range(0), False), (range(600, 720), True), (range(2 * HOUR, 2 * HOUR + 900), True)],
    ids=["never", "briefly at the start", "for a quarter of an hour, much later"],
)
def test_a_rule_counts_as_able_if_its_series_was_there_at_some_time(tmp_path, shown_seconds, is_able):
    def line(second):
        cache = 'vllm:kv_cache_usage_perc{engine="0",model_name="chat"} 0.1\n' if second in shown_seconds else ""
        return json.dumps({"ts": 1e9 + second, "pod": "a", "body": vllm_body(tokens=second) + cache})

    (path := tmp_path / "scrapes.jsonl").write_text("\n".join(map(line, range(0, 3 * HOUR, 30))))
    config = load_config(None)
    judged = JudgedRules(config.rules, {})
    replay = Replay(config.rules, on_round=lambda _, group: judged.observe(group))
    list(replay.findings(read_files([path], config)))
    assert ("kv_pressure" in judged.able) is is_able
