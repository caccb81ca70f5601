"""The past of a process that has no Kafka: in its state folder, or else in memory."""
