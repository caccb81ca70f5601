asyncapi: 3.0.0
info:
  title: inferwatch
  version: "1"
  description: The topics of inferwatch, under the default prefix. Formats only gain fields.
defaultContentType: application/json
servers:
  local:
    host: localhost:9092
    protocol: kafka
channels:
  samples:
    address: inferwatch.samples
    description: Each group's scrapes, and the workers' ticks. Batches are compressed with zstd by default.
    messages:
      record:
        headers: {$ref: "#/components/schemas/freshness"}
        payload:
          $ref: samples-v1.json
        bindings:
          kafka:
            key: {type: string, description: "The group as a JSON array, or `tick`."}
  alerts:
    address: inferwatch.alerts
    description: Every finding, at least once. Keep the highest `sequence` of each incident.
    messages:
      finding:
        contentType: application/cloudevents+json
        headers: {$ref: "#/components/schemas/freshness"}
        payload:
          $ref: finding-v1.json
        bindings:
          kafka:
            key: {type: string, description: "The finding's `fingerprint`."}
  open:
    address: inferwatch.open
    description: >-
      Compacted. The latest finding of each open incident, to be ignored after its `expirytime`.
      Its action is not `safe` while the samples are old. A record without a value deletes its key.
    messages:
      finding:
        contentType: application/cloudevents+json
        headers: {$ref: "#/components/schemas/freshness"}
        payload:
          allOf:
            - $ref: finding-v1.json
            - required: [expirytime]
        bindings:
          kafka:
            key: {type: string, description: "The finding's `incident_id`."}
  status:
    address: inferwatch.status
    description: Compacted. The latest status of each group. A record without a value deletes its key.
    messages:
      status:
        headers: {$ref: "#/components/schemas/freshness"}
        payload:
          $ref: status-v1.json
        bindings:
          kafka:
            key: {type: string, description: "The status's `id`."}
  silences:
    address: inferwatch.silences
    description: >-
      Compacted. The latest word on each silence and acknowledgement, which is in force until its `ends_at`.
      A record of the kind `wrong` marks an incident as wrong, and is never in force.
      A record without a value deletes its key.
    messages:
      silence:
        payload:
          $ref: silence-v1.json
        bindings:
          kafka:
            key: {type: string, description: "The silence's `id`."}
  history:
    address: inferwatch.history
    description: >-
      Compacted. Each group's totals for an hour, or for a part of it. Partition 0 has the finished hours and
      partition 1 those under way. A finished hour replaces an unfinished one with the same key.
    messages:
      hour:
        payload:
          $ref: hour-v1.json
        bindings:
          kafka:
            key: {type: string, description: "The group's id, a slash, and the hour's `first_ms`."}
  deadLetters:
    address: inferwatch.dead-letters
    description: Records of the samples topic that could not be read.
    messages:
      letter:
        payload:
          type: object
          required: [schema, reason, topic, partition, offset, size_bytes]
          properties:
            schema: {const: 1}
            reason: {type: string}
            topic: {type: string}
            partition: {type: integer}
            offset: {type: integer}
            size_bytes: {type: integer}
            value: {type: string}
            value_base64: {type: string}
components:
  schemas:
    freshness:
      type: object
      properties:
        age_ms:
          type: string
          pattern: ^[0-9]+$
          description: How old the samples were when the record was written, whatever the scraper's clock says.
        rehearsal:
          const: "true"
          description: The samples come from a recording.
operations:
  publishSamples: {action: send, channel: {$ref: "#/channels/samples"}}
  judgeSamples: {action: receive, channel: {$ref: "#/channels/samples"}}
  announce: {action: send, channel: {$ref: "#/channels/alerts"}}
  listOpen: {action: send, channel: {$ref: "#/channels/open"}}
  explain: {action: send, channel: {$ref: "#/channels/status"}}
  silence: {action: send, channel: {$ref: "#/channels/silences"}}
  summarize: {action: send, channel: {$ref: "#/channels/history"}}
  reject: {action: send, channel: {$ref: "#/channels/deadLetters"}}
