"""A throwaway Apache Kafka broker in KRaft mode, on loopback. `python -m tests.broker PORT` runs one.

Only the standard library is used, so that `make kafka` needs no virtual environment.
"""

import base64
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KAFKA_VERSION = "4.4.0"
INSTALL_HINT = "Kafka needs Java 17 or newer and Maven: apt-get install default-jre-headless maven"

_POM = f"""<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>inferwatch</groupId><artifactId>broker</artifactId><version>1</version><packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class UnavailableError(Exception):
    pass


_claims = deque(maxlen=200)


def free_port():
    """Returns a port that nothing else will take before its server has started.

    It is below the range from which the kernel gives ports to connections. A UDP socket on the same number keeps the
    other test processes from choosing it.
    """
    while True:
        port, claim = 15_000 + secrets.randbelow(15_000), socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            if len(_claims) == _claims.maxlen:
                _claims[0].close()
            _claims.append(claim)
            return port


def resolve_jars():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inferwatch"
    jars = cache / f"kafka-{KAFKA_VERSION}"
    if not shutil.which("java") or not (jars.is_dir() or shutil.which("mvn")):
        raise UnavailableError(INSTALL_HINT)
    if not jars.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            Path(scratch, "pom.xml").write_text(_POM)
            command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            maven = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
            if maven.returncode:
                raise UnavailableError(f"Maven could not fetch Kafka {KAFKA_VERSION}:\n{maven.stdout[-1500:]}")
            if not jars.is_dir():  # Another run may have been first.
                Path(scratch, "jars").rename(jars)
    return jars


def _compile(sources, folder):
    """By the compiler's module, which needs no `javac` on the PATH."""
    command = ["java", "-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
    command += ["-cp", os.pathsep.join(map(str, resolve_jars().glob("kafka-clients-*.jar"))), "-d", folder, *sources]
    compiler = subprocess.run(command, capture_output=True, text=True, check=False)
    if "Module jdk.compiler not found" in (output := compiler.stdout + compiler.stderr):
        raise UnavailableError("the broker's plugins need a JDK: apt-get install default-jdk-headless")
    if compiler.returncode:
        raise RuntimeError(f"the broker's plugins do not compile:\n{output[-3000:]}")


class Quorum:
    """What the brokers of one cluster must agree on."""

    def __init__(self, size):
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.ports = {node_id: free_port() for node_id in range(1, size + 1)}


class Broker:
    def __init__(
        self, folder, port=None, properties=None, listeners=None, format_options=(), node_id=1, quorum=None, plugins=()
    ):
        """`listeners` maps further listeners' names to their protocol. Their ports are in `ports`.

        `plugins` are Java source files, whose classes `properties` may name.
        """
        self.node_id, quorum = node_id, quorum or Quorum(1)
        self.folder = Path(folder)
        self._java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        # Verifying Kafka's classes is a quarter of the start.
        self._java += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]
        self._java += ["-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._java += ["-cp", f"{resolve_jars()}/*{os.pathsep}{self.folder / 'plugins'}"]
        if plugins:
            _compile(plugins, self.folder / "plugins")
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", "RELAYED": "PLAINTEXT"} | (listeners or {})
        self.ports = {name: free_port() for name in protocols} | ({"PLAINTEXT": port} if port else {})
        self.ports["CONTROLLER"] = quorum.ports[node_id]
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        # The listener RELAYED advertises this port, on which a test may put a proxy.
        self.relay_port = free_port()
        advertised = self.ports | {"RELAYED": self.relay_port}
        self._process = None
        settings = {
            "process.roles": "broker,controller",
            "node.id": node_id,
            "controller.quorum.voters": ",".join(f"{node}@127.0.0.1:{number}" for node, number in quorum.ports.items()),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(f"{name}://127.0.0.1:{number}" for name, number in self.ports.items()),
            "advertised.listeners": ",".join(f"{name}://127.0.0.1:{number}" for name, number in advertised.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 * 2**20,
        } | (properties or {})
        self._config = self.folder / "server.properties"
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = ["kafka.tools.StorageTool", "format", f"--cluster-id={quorum.cluster_id}", "-c", self._config]
        storage = subprocess.run([*self._java, *command, *format_options], capture_output=True, text=True, check=False)
        if storage.returncode:
            raise UnavailableError(f"{storage.stderr[-1500:]}\n{INSTALL_HINT}")

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    @property
    def pid(self):
        return self._process.pid

    def __str__(self):
        return f"broker {self.node_id}"

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen([*self._java, "kafka.Kafka", self._config], stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)

    def _answers(self):
        """The port opens early, but an ApiVersions request is answered only once the broker is up."""
        try:
            with socket.create_connection(("127.0.0.1", self.ports["PLAINTEXT"]), timeout=2) as connection:
                connection.sendall(bytes.fromhex("0000000a0012000000000001ffff"))
                return bool(connection.recv(4))
        except OSError:
            return False

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def send_signal(self, number):
        self._process.send_signal(number)

    def wait(self):
        return self._process.wait()


class Cluster:
    """Three brokers by their ids, with Kafka's default replicas. Each is a controller, so any one may be lost."""

    def __init__(self, folder):
        quorum = Quorum(3)
        resolve_jars()

        def create(node_id):
            (own := Path(folder, f"broker-{node_id}")).mkdir()
            return Broker(own, properties={"offsets.topic.replication.factor": 3}, node_id=node_id, quorum=quorum)

        with ThreadPoolExecutor() as pool:
            self.brokers = {broker.node_id: broker for broker in pool.map(create, quorum.ports)}
        self.addresses = [broker.address for broker in self.brokers.values()]

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with ThreadPoolExecutor() as pool:  # None starts without a majority.
            list(pool.map(Broker.start, self.brokers.values()))

    def kill(self):
        for broker in self.brokers.values():
            broker.kill()


def main():
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9092
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with socket.create_server(("127.0.0.1", port)):
            pass
    except OSError as error:
        sys.exit(f"cannot use port {port}: {error.strerror}; choose another with PORT=")
    try:
        with (
            tempfile.TemporaryDirectory(prefix="inferwatch-kafka-") as folder,
            Broker(folder, port) as broker,
        ):
            print(
                f"Kafka {KAFKA_VERSION} is ready at {broker.address}. Ctrl-C stops it and deletes its data.",
                flush=True,
            )
            broker.wait()
            sys.exit(f"Kafka stopped:\n{Path(folder, 'broker.log').read_text()[-3000:]}")
    except (UnavailableError, RuntimeError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
