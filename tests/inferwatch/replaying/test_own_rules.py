"""Threshold rules on a ratio or a quantile, for one model, and on a native recording."""

import pytest

import inferwatch
from inferwatch.config import load_config
from streams.errors import InputError
from tests.detectors.cases import table
from tests.processes import run
from tests.truth import recording_of

RAW = recording_of("recordings/queue-cap-a")
RULES = {
    "a gauge": 'metric = "vllm:num_requests_waiting"\nabove = 30',
    "a rate": 'metric = "vllm:generation_tokens_total"\nlabels = { model_name = "chat" }\nrate = true\nabove = 30',
    "a ratio of gauges": 'metric = "vllm:num_requests_waiting"\nper = "vllm:num_requests_running"\nabove = 5',
    "a mean": (
        'metric = "vllm:request_queue_time_seconds_sum"\nper = "vllm:request_queue_time_seconds_count"\n'
        "rate = true\nabove = 10"
    ),
    "a share": (
        'metric = "vllm:request_success_total"\nlabels = { finished_reason = "length" }\n'
        'per = "vllm:request_success_total"\nrate = true\nabove = 0.9'
    ),
    "a bucket": (
        'metric = "vllm:time_to_first_token_seconds_bucket"\nlabels = { le = "1.0" }\n'
        'per = "vllm:time_to_first_token_seconds_count"\nrate = true\nbelow = 0.5'
    ),
    "a quantile": 'metric = "vllm:time_to_first_token_seconds"\nquantile = 0.9\nabove = 10',
}


def config_with(tmp_path, text):
    (path := tmp_path / "own.toml").write_text(f"[thresholds.own]\n{text}\n")
    return path


def own_events(recording, config):
    events = (each for each in inferwatch.replay(recording, config=config) if each["data"]["rule"] == "own")
    return [(each["time"], each["data"]["severity"], each["data"]["summary"]) for each in events]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "queue.iwr"
    assert run("replay", RAW, "--record", path).returncode == 0
    return path


@pytest.mark.slow
@table("text", RULES)
def test_a_native_recording_gives_what_the_bodies_give(text, native, tmp_path):
    config = config_with(tmp_path, text)
    assert own_events(native, config) == own_events(RAW, config) != []


@pytest.mark.slow
def test_a_quantile_and_a_ratio_say_what_they_are_and_are_charted(native, tmp_path):
    for name, start in (("a quantile", "p90 of vllm:time_to"), ("a ratio of gauges", "vllm:num_requests_waiting per ")):
        config = config_with(tmp_path, RULES[name])
        assert own_events(native, config)[0][2].startswith(start)
        run("replay", native, "--config", config, "--report", report := tmp_path / "report.html")
        figure = report.read_text().partition("<figcaption>own</figcaption>")[2].partition("</figure>")[0]
        assert "data-chart" in figure


def test_a_series_that_a_native_recording_lacks_is_said_to(native, tmp_path):
    config = config_with(
        tmp_path, 'metric = "vllm:request_success_total"\nlabels = { finished_reason = "stop" }\nabove = 0'
    )
    assert "the rule own had no value" in run("replay", native, "--config", config).stderr


@table(
    ("tables", "severities"),
    {
        "a higher limit": ("[models.chat.rules.own]\nabove = 300", set()),
        "for another model": ("[models.code.rules.own]\nabove = 300", {"warning"}),
        "off for this model": ("[models.chat.rules.own]\nenabled = false", set()),
        "on for it alone": ('enabled = false\n[models.chat.rules.own]\nenabled = true\nseverity = "info"', {"info"}),
    },
)
def test_a_model_has_settings_of_its_own(tables, severities, tmp_path):
    config = config_with(tmp_path, f"{RULES['a gauge']}\n{tables}")
    assert {severity for _, severity, _ in own_events(RAW, config)} == severities


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models.chat.rules.own]\nbelow = 3", "models.chat.rules.own.below: thresholds.own uses above"),
        ("quantile = 95", "thresholds.own.quantile should be less than 1"),
        ("quantile = 0.5\nrate = true", "quantile cannot be combined"),
        ('[objectives.a]\nsignal = "queue"\ntarget = 0.9', "objectives.a: an objective on queue needs under_seconds"),
        ('[objectives.a]\nsignal = "errors"\ntarget = 99', "objectives.a.target: a target is a share"),
        ('[objectives.a]\nsignal = "errors"\ntarget = 0.9\nunder_seconds = 1', "takes no under_seconds"),
        ('[objectives.a]\nsignal = "ttft"\ntarget = 0.9', "objectives.a.signal should be 'first_token'"),
    ],
)
def test_a_bad_table_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_config(config_with(tmp_path, f"{RULES['a gauge']}\n{text}"))
