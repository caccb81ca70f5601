apiVersion: v2
name: inferwatch
description: A streaming anomaly detector for vLLM fleets
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [vllm, llm, monitoring, alerting]
