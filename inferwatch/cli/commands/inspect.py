"""`inferwatch inspect` shows what the parser reads from one /metrics body."""

import asyncio
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from detectors import phrases
from detectors.samples import EngineSample, PodSample, Problem, pod_values
from inferwatch.config import Config, load_config
from inferwatch.terminal.text import printable
from streams.errors import InputError
from streams.parsing.accelerators import GpuReading, further_series
from streams.parsing.reading import MAX_BODY_BYTES, Reading
from streams.recordings.files import name_of, open_text
from streams.scraping.fetch import Fetcher
from streams.scraping.targets import shown_url

_ADDRESS = re.compile(r"\w+://.*|(.*@)?[\w.\-\[\]:]+:\d+(/.*)?")
_COLUMNS = ("running", "waiting", "kv_usage", "steps", "generation_tokens", "preemptions")
_GPU_COLUMNS = ("percent", "clock_mhz", "celsius")


def run(source: str, as_json: bool, config_path: Path | None) -> None:
    config = load_config(config_path)
    name, body = _get_body(source, config)
    reading = body if isinstance(body, Problem) else config.reader().read(body, None)
    if isinstance(reading, Problem):
        raise InputError(f"{name}: {reading.detail}")
    if as_json:
        sys.stdout.buffer.write(orjson.dumps(_to_json(reading)) + b"\n")
        return
    console = Console(highlight=False, markup=False, emoji=False)
    if reading.cards:
        console.print(*_gpus(reading.cards), sep="\n")
    elif not reading.models:
        console.print(Text(f"This target is not a model server. It is of kind {reading.kind}:", "bold"))
        console.print_json(data=_to_json(reading), ensure_ascii=True)
    for model, sample in reading.models.items():
        facts = filter(None, (sample.dialect, reading.role, phrases.counted(len(sample.engines), "engine")))
        heading = f"{model or 'unknown model'} ({', '.join(facts)})"
        console.print(Text(printable(heading), "bold"), _engine_table(sample), *_blind_spots(sample), sep="\n")


def _get_body(source: str, config: Config) -> tuple[str, str | Problem]:
    if _ADDRESS.fullmatch(source) and not Path(source).exists():
        target = replace(config, listed_targets=[]).targets([source])[0]

        async def fetch() -> str | Problem:
            async with Fetcher(config.scrape.timeout_seconds) as fetcher:
                return await fetcher.fetch(target)

        return shown_url(target.url), asyncio.run(fetch())
    with open_text(Path(source)) as (text, _):
        body = text.read(MAX_BODY_BYTES + 1)
    if len(body) > MAX_BODY_BYTES or re.match(r'\s*\{.*"body"', body[:5000]):
        raise InputError(f"{source} is not a single /metrics body; for a recording use `inferwatch replay`")
    return name_of(Path(source)), body


def _to_json(reading: Reading) -> dict[str, Any]:
    models = [
        {
            "model": model,
            "engines": len(sample.engines),
            **{name: _plain(value) for name, value in pod_values(sample.engines).items()},
            "open_files": _plain(sample.open_files),
            "per_engine": [
                {"engine": e.engine} | {name: _plain(value) for name, value in asdict(e).items()}
                for e in sample.engines
            ],
        }
        for model, sample in reading.models.items()
    ]
    dialect = next((sample.dialect for sample in reading.models.values()), None)
    others = {name: value for name, value in asdict(replace(reading, models={}, cards=[])).items() if value}
    if reading.cards:
        others["cards"] = [_card_to_json(each) for each in reading.cards]
    if reading.router:
        queues = {pod: max(ranks.values()) for pod, ranks in reading.router.endpoints.items() if ranks}
        others["router"]["pod_queues"] = queues
    return {"dialect": dialect, "models": models, **others}


def _card_to_json(card: GpuReading) -> dict[str, Any]:
    names = {"id": card.id, "gpu": card.index, "node": card.node, "model": card.model, "holders": _holders(card)}
    pod, namespace = min(card.holders, key=str, default=(None, None))
    return names | {"pod": pod, "namespace": namespace, "percent": None} | card.figures | {"xids": list(card.xids)}


def _holders(card: GpuReading) -> list[str]:
    return sorted(holder.pod for holder in card.holders)


def _gpus(cards: list[GpuReading]) -> list[Text | Table]:
    table = Table("GPU", "Node", "Held by", "Busy %", "MHz", "°C", "XID", box=None)
    for card in cards:
        figures = (f"{card.figures[name]:.0f}" if name in card.figures else "-" for name in _GPU_COLUMNS)
        cells = (card.index, card.node or "-", ", ".join(_holders(card)) or "-", *figures, ", ".join(card.xids) or "-")
        table.add_row(*(Text(printable(cell)) for cell in cells))
    notes = [f"Turn on {name} in the exporter's list of fields, to see {gain}." for name, gain in further_series(cards)]
    if not any(card.holders for card in cards):
        notes.append("The exporter names no pods, so its GPUs are matched to pods by the label `node`.")
    return [Text(f"a GPU exporter with {phrases.counted(len(cards), 'GPU')}", "bold"), table, *map(Text, notes)]


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _engine_table(sample: PodSample) -> Table:
    def cell(name: str, value: float | None) -> str:
        return "-" if value is None else f"{value:.1%}" if name == "kv_usage" else f"{value:,.0f}"

    table = Table("engine", box=None, header_style="dim")
    for name in _COLUMNS:
        table.add_column(name, justify="right")
    for engine in sample.engines:
        name = printable(engine.engine) + (" (asleep)" if engine.awake is False else "")
        table.add_row(Text(name), *(cell(column, getattr(engine, column)) for column in _COLUMNS))
    if len(sample.engines) > 1:
        table.add_row("pod", *(cell(*item) for item in pod_values(sample.engines).items()), style="bold")
    return table


def _blind_spots(sample: PodSample) -> list[Text]:
    def lacks(*names: str) -> bool:
        engines: list[EngineSample] = sample.engines
        return all(getattr(engine, name) is None for engine in engines for name in names)

    notes = {
        "The count of running or waiting requests is missing, so no rule can be evaluated.": lacks("running")
        or lacks("waiting"),
        "There is no progress counter, so stalls cannot be detected.": lacks("steps", "generation_tokens"),
        "There is no valid KV cache usage, so cache pressure cannot be detected.": lacks("kv_usage"),
        "There is no latency histogram, so slow answers cannot be detected.": lacks(
            "queue_seconds", "first_token_seconds", "token_gap_seconds"
        ),
        "There is no count of open files, so a hang that begins while idle is detected only once clients give up.": (
            sample.dialect == "vllm" and sample.open_files is None
        ),
    }
    return [Text(note, "yellow") for note, applies in notes.items() if applies]
