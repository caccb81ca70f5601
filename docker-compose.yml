# docker compose up --build
#
# An engine of the simulated fleet hangs after 30 s. See it in the console at http://localhost:8080, whose token is
# `only-on-localhost` unless you set INFERWATCH_CONSOLE_TOKEN, or in Alertmanager at http://localhost:9093.
# For real pods, `docker compose down -v`, and then:
#   INFERWATCH_TARGETS="http://pod-0:8000 http://pod-1:8000" docker compose up
name: inferwatch

x-inferwatch: &inferwatch
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-on-kafka: &on-kafka
  <<: *inferwatch
  environment:
    INFERWATCH_BROKERS: kafka:19092
  volumes:
    - ./deploy/compose/inferwatch.toml:/etc/inferwatch/inferwatch.toml:ro
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9400/readyz')"]
    interval: 10s
    start_period: 30s

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_LISTENERS: HOST://:9092,SERVICES://:19092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      start_period: 60s

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - ./deploy/compose/slack.tmpl:/etc/alertmanager/slack.tmpl:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]
      interval: 10s

  fleet:
    <<: *inferwatch
    command: simulate --serve 0.0.0.0:8000 --fault hang --fault-after 30
    depends_on:
      kafka: {condition: service_healthy} # Or the fault would begin before anything watches.
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/chat-0/metrics')"]
      interval: 10s
      start_period: 30s

  scrape:
    <<: *on-kafka
    command: >-
      scrape --config /etc/inferwatch/inferwatch.toml --listen 9400
      ${INFERWATCH_TARGETS:-fleet:8000/chat-0/metrics fleet:8000/chat-1/metrics fleet:8000/chat-2/metrics}

  detect:
    <<: *on-kafka
    command: detect --config /etc/inferwatch/inferwatch.toml --listen 9400
    deploy: {replicas: 2}

  notify:
    <<: *on-kafka
    command: notify --config /etc/inferwatch/inferwatch.toml --listen 9400

  console:
    <<: *on-kafka
    command: console --config /etc/inferwatch/inferwatch.toml --listen 9400 --console 0.0.0.0:8080
    ports: ["127.0.0.1:8080:8080"]
    environment:
      INFERWATCH_BROKERS: kafka:19092
      INFERWATCH_CONSOLE_TOKEN: ${INFERWATCH_CONSOLE_TOKEN:-only-on-localhost}

volumes:
  kafka:
