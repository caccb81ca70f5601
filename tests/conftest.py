import gc
import os
import shutil
import uuid
import zlib

import pytest
from hypothesis import HealthCheck, settings

from streams.kafka.settings import KafkaSettings
from tests.broker import Broker, UnavailableError
from tests.detectors.faults import with_objectives_of
from tests.processes import Processes

# The same examples on every run, and no deadline that a busy machine could miss.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# Each takes over a minute, and would keep the other workers waiting if it came last.
_LONGEST_FILES = (
    "test_chaos.py",
    "test_laws.py",
    "test_browser.py",
    "test_recovery.py",
    "test_three_brokers.py",
    "test_install.py",
)


_is_quick = False


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out what is marked slow or needs an outside program.")


def pytest_configure(config):
    global _is_quick
    _is_quick = config.getoption("quick")
    # As the command does for itself.
    gc.set_threshold(50_000, 20, 20)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # Spares each collection a walk over all modules and tests.


def pytest_collection_modifyitems(config, items):
    if _is_quick:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    # For several workers, mixes the files that compute with those that mostly wait for servers.
    if hasattr(config, "workerinput"):
        files = {item: item.nodeid.partition("::")[0].encode() for item in items}
        items.sort(key=lambda item: (item.path.name not in _LONGEST_FILES, zlib.crc32(files[item])))


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"a skip is a failure in CI: {reason}")
    pytest.skip(reason)


def _ask_for(name):
    """Every test gets its programs through here, so `--quick` needs no list of those that do."""
    if _is_quick:
        pytest.skip(f"--quick starts no {name}")


def program(name, package):
    """The path of an outside program."""
    _ask_for(name)
    return shutil.which(name) or unavailable(f"{name} is not on the PATH: {package}")


def create_broker(folder, kind=Broker, **options):
    _ask_for("Kafka")
    try:
        return kind(folder, **options)
    except UnavailableError as error:
        return unavailable(str(error))


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with create_broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def kafka(broker):
    """Settings for topics that no other test uses."""
    return KafkaSettings(brokers=[broker.address], topic_prefix=f"test-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path, may_fork=True) as started:
        yield started
    for process in started.started:  # pytest shows this only for a test that failed.
        print(*process.popen.args[2:], f"\n{process.log[-5000:]}")


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("INFERWATCH_")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def objectives_of_the_fault(request):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    fault = parameters.get("fault") or (parameters.get("rule"), parameters.get("cause"))
    with with_objectives_of(
        fault if isinstance(fault, tuple) and all(isinstance(part, str) for part in fault) else None
    ):
        yield
