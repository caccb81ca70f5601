"""The stored state loses nothing to a rename."""

import dataclasses
import inspect
import json
from pathlib import Path
from typing import get_args, get_type_hints

import msgspec
import orjson
import pytest
import zstandard

from detectors.settings import Settings
from detectors.signals import COLUMNS
from streams.detect import checkpoints
from streams.state import columns, schema
from streams.state.checkpoint import MODELS, Checkpoint, Position, decode, encode
from tests.test_public_surface import schema_facts
from tests.test_upgrades import every_version, table_in
from tests.truth import DATA

PUBLISHED = Path(__file__).parents[3] / "docs" / "schemas" / f"state-v{schema.VERSION}.json"
VERSION_1, VERSION_2 = (DATA / "formats" / f"upgrade-v{version}" for version in (1, 2))


def pairs(stored, live):
    """Each record of the schema with the class that it stores."""
    if stored is live or live is None:  # The samples' own format, or what only the stored form has.
        return
    if inspect.isclass(stored) and issubclass(stored, msgspec.Struct) and stored not in MODELS:
        yield stored, live
        live_types = get_type_hints(live)
        for name, of_stored in get_type_hints(stored).items():
            yield from pairs(of_stored, live_types.get(name))
    else:
        for inner in zip(get_args(stored), get_args(live), strict=False):
            yield from pairs(*inner)


def stored_names():
    published = msgspec.json.schema(schema.Checkpoint)
    yield from (fact for fact in schema_facts(published, published) if ": default " not in fact)
    yield from (f"column {name}" for name in COLUMNS)
    yield from (f"baseline {each.name}: {each.model.kind} of a {each.source}" for each in Settings().baselines)


def test_every_field_of_the_state_is_in_the_schema():
    found = dict(pairs(schema.Checkpoint, Checkpoint))
    assert len(found) > 25
    for stored, live in found.items():
        kept = {each.name for each in dataclasses.fields(live) if each.init and each.metadata.get("is_stored", True)}
        assert set(stored.__struct_fields__) - {"schema", "columns"} == kept, live
    for stored, live in MODELS.items():
        assert set(stored.__struct_fields__) == set(inspect.signature(live).parameters)


def test_no_stored_name_is_gone():
    released = json.loads((DATA / "formats" / f"state-names-v{schema.VERSION}.json").read_text())
    assert sorted(set(released) - set(stored_names())) == []


def test_the_published_schema_is_the_one_in_use():
    assert json.loads(PUBLISHED.read_text()) == orjson.loads(orjson.dumps(schema.json_schema())), "run `make schemas`"


@every_version
def test_what_is_read_is_written_again_whole(folder):
    stored = encode(checkpoints.load_newest(0, table_in(folder)))
    assert encode(decode(stored, schema.VERSION)) == stored


def test_the_long_counts_and_baselines_of_version_1_survive():
    saved = checkpoints.load_newest(0, table_in(VERSION_1))
    groups = {group.window.group.model: group for group in saved.groups}
    assert groups["long"].window.queued.minutes == pytest.approx(160 / 60)
    assert len(groups["flap"].window.sizes.changes) == 11
    assert len(groups["code"].window.pods["chat-3"].life.restarts_ms) == 1
    models = groups["search"].baselines.group.models | groups["search"].baselines.pods["chat-0"].models
    assert models.keys() <= {each.name for each in Settings().baselines}
    assert models["hit_rate"].mean == pytest.approx(0.6, abs=0.02)
    assert {name for name, model in models.items() if model.samples < 30} == {"router_seconds"}


def test_values_keep_their_columns_when_a_release_adds_drops_or_moves_some():
    stored, present = encode(checkpoints.load_newest(0, table_in(VERSION_2))), columns.PRESENT
    document = msgspec.msgpack.decode(stored, type=schema.Checkpoint)
    other = schema.Columns(*(("unheard_of", *reversed(names)) for names in msgspec.structs.astuple(present)))
    for group in document.groups:
        columns.rearrange(group, present, other)
    document.columns = other
    assert encode(decode(msgspec.msgpack.encode(document), schema.VERSION)) == stored


@pytest.mark.parametrize("version", [1, schema.VERSION])
@pytest.mark.parametrize("damaged", [b"", b"[]", b'{"groups":[{}]}', b'{"groups":[{"window":3}]}'])
def test_what_is_no_checkpoint_is_a_clear_error(damaged, version):
    with pytest.raises(ValueError, match=f"does not fit version {version}"):
        decode(damaged, version)


def test_the_chunks_are_one_frame_that_states_its_size():
    saved = checkpoints.load_newest(0, table_in(VERSION_1))
    *chunks, _ = checkpoints.to_entries(0, saved).values()
    assert zstandard.decompress(b"".join(chunks)) == encode(saved)


def written_later(table, offsets):
    saved = checkpoints.load_newest(0, table)
    saved.position = Position(0, saved.position.next_offset + offsets)
    return saved.position, checkpoints.to_entries(0, saved)


def test_a_new_checkpoint_outdates_those_of_every_version():
    old = table_in(VERSION_1)
    _, first = written_later(old, 10)
    position, second = written_later(old, 20)
    assert set(checkpoints.outdated_keys(0, old | first | second, position)) == old.keys() | first.keys()


def test_a_later_version_is_passed_over_for_the_last_that_is_known(caplog):
    old = table_in(VERSION_1)
    _, later = written_later(old, 10)
    key = next(key for key in later if key.endswith(b"manifest"))
    later[key] = orjson.dumps(orjson.loads(later[key]) | {"schema": schema.VERSION + 1})
    assert checkpoints.load_newest(0, old | later).position == checkpoints.load_newest(0, old).position
    assert "not one that this release reads" in caplog.text
