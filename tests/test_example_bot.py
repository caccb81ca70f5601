"""The bot's decisions. Its evictions are tested against an API server in tests/streams/discovery."""

import asyncio
import importlib.util
import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.servers import serving

DATA = {
    "incident_id": "a",
    "sequence": 1,
    "status": "updated",
    "severity": "critical",
    "summary": "hung",
    "rule": "engine_stall",
    "cause": "no_progress",
    "group": {"model": "chat", "namespace": "llm"},
    "pod": "chat-0",
    "node": "gpu-1",
    "action": {"kind": "restart_pod", "pod": "chat-0", "safe": True},
    "target": {"uid": "uid-0"},
}


def event(expirytime=None, **changes):
    return json.dumps({"expirytime": expirytime, "data": DATA | changes}).encode()


def in_minutes(minutes):
    return (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()


def silence(match, minutes=60):
    return json.dumps({"id": "s", "match": match, "ends_at": in_minutes(minutes)}).encode()


@pytest.fixture
def module():
    spec = importlib.util.spec_from_file_location("bot", Path(__file__).parents[1] / "docs/examples/bot.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def bot(module):
    async def evict(data, _):
        bot.evicted.append(data["incident_id"])
        return True

    bot = module.Bot(is_dry_run=False)
    bot.evicted, bot.clock = [], SimpleNamespace(monotonic=lambda: 0)
    module.evict, module.time = evict, bot.clock
    return bot


@pytest.mark.parametrize("key", [b"s", None])
@pytest.mark.parametrize(
    "match",
    [
        {"node": "gpu-1"},
        {"pod": "chat-*", "patterns": True},
        {"pod": "chat-0", "node": None, "model": None, "labels": {}},
    ],
)
def test_a_silence_holds_until_it_is_ended(bot, match, key):
    bot.take(event())
    bot.take_silence(key, silence(match))
    bot.take_silence(key, b"{")
    bot.take_silence(None, silence({"pod": "another"}).replace(b'"s"', b'"t"'))
    bot.act()
    assert bot.evicted == []
    bot.take_silence(key, silence(match, minutes=-1))
    bot.act()
    assert bot.evicted == ["a"]


@pytest.mark.parametrize("odd", [None, 1, "x", [], ["x"], {}, {"kind": "restart_pod"}, {"labels": 1}])
@pytest.mark.parametrize("field", [*DATA, "labels"])
def test_an_odd_record_does_not_stop_it(bot, field, odd):
    bot.take_silence(b"s", silence({"pod": "another"}))
    bot.take_silence(b"t", json.dumps({"id": odd, "match": odd, "ends_at": in_minutes(1)}).encode())
    bot.take(b"[" * 100_000)
    bot.take(event(**{"incident_id": "b", field: odd}))
    bot.take(json.dumps({"data": {key: each for key, each in DATA.items() if key != field} | {"sequence": 0}}).encode())
    bot.take(event())
    bot.act()
    assert len(bot.evicted) == 1


@pytest.mark.parametrize(("starts_in_minutes", "evicted"), [(30, ["a"]), (-1, [])])
def test_a_scheduled_silence_holds_only_from_its_start(bot, starts_in_minutes, evicted):
    times = {"scheduled_at": in_minutes(-60), "starts_at": in_minutes(starts_in_minutes)}
    bot.take_silence(b"s", json.dumps(json.loads(silence({"rule": DATA["rule"]})) | times).encode())
    bot.take(event())
    bot.act()
    assert bot.evicted == evicted


def test_only_true_is_safe(bot):
    bot.take(event(action=DATA["action"] | {"safe": "false"}))
    bot.act()
    assert bot.evicted == []


def test_what_no_worker_has_repeated_lately_is_not_acted_on(bot):
    bot.take(event(in_minutes(5), incident_id="written ten minutes ago"))
    bot.take(event())
    bot.clock.monotonic = lambda: 600
    bot.act()
    assert bot.evicted == []
    bot.clock.monotonic = lambda: 0
    bot.take(event(in_minutes(15)))
    bot.act()
    assert bot.evicted == ["a"]


def test_the_open_topic_takes_back_and_restores_what_is_safe(bot):
    bot.take(event())
    bot.take(event(in_minutes(15), action=DATA["action"] | {"safe": False}))
    bot.take(event())
    bot.act()
    assert bot.evicted == []
    bot.take(event(in_minutes(15)))
    bot.act()
    assert bot.evicted == ["a"]


@pytest.mark.parametrize(
    ("headers", "minutes_ago", "is_dry_run", "acts"),
    [
        pytest.param({"age_ms": b"2700000"}, 45, False, False, id="a backlog"),
        pytest.param({"age_ms": b"2700000"}, 0, False, False, id="a backlog from a fast clock"),
        pytest.param({"age_ms": b"900"}, 6, False, True, id="a slow clock"),
        pytest.param({"age_ms": b"2700000", "rehearsal": b"true"}, 45, False, False, id="a rehearsal"),
        pytest.param({"age_ms": b"2700000", "rehearsal": b"true"}, 45, True, True, id="a rehearsal's dry run"),
        pytest.param({"age_ms": b"soon"}, 0, False, False, id="an odd header"),
        pytest.param({}, 45, False, False, id="old, without headers"),
        pytest.param({}, 0, False, True, id="new, without headers"),
    ],
)
def test_it_goes_by_the_age_of_the_samples(module, bot, headers, minutes_ago, is_dry_run, acts):
    bot.clock.time = time.time
    value = json.dumps({"time": in_minutes(-minutes_ago), "data": DATA}).encode()
    record = SimpleNamespace(value=value, headers=list(headers.items()), timestamp=time.time() * 1000)
    bot.take(value, module.age_of(record, is_dry_run))
    bot.act()
    assert bool(bot.evicted) == acts


def test_an_eviction_with_no_answer_may_have_happened(module, tmp_path, monkeypatch):
    def hang_up(request):
        request.close_connection = True

    with serving(hang_up) as address:
        cluster = {"name": "a", "cluster": {"server": f"http://{address}"}}
        context = {"name": "a", "context": {"cluster": "a"}}
        (tmp_path / "a").write_text(json.dumps({"current-context": "a", "clusters": [cluster], "contexts": [context]}))
        load = module.config.load_kube_config
        monkeypatch.setattr(module.config, "load_kube_config", lambda: load(str(tmp_path / "a")))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        assert asyncio.run(module.evict(DATA, is_dry_run=False))
