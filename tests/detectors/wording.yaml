abandoned_requests/gave_up_waiting:
  exactly:
  - summary: Clients gave up on 58% of the last 231 requests to chat-0, which has about 6 requests waiting and a mean wait of 1.6 s
    evidence: {abandoned_share: 0.584, usual_abandoned_share: 0, requests: 231, waiting: 6, queue_seconds: 1.558, window_seconds: 60}
  - The run of abandoned requests on chat-0 ended after 6 min
  unevenly:
  - summary: Clients gave up on 58% of the last 231 requests to chat-0, which has about 7 requests waiting and a mean wait of 1.9 s
    evidence: {abandoned_share: 0.584, usual_abandoned_share: 0, requests: 231, waiting: 7.261, queue_seconds: 1.887, window_seconds: 60.045}
  - The run of abandoned requests on chat-0 ended after 6 min
  sparsely: []
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, clients gave up on 48% of the last 496 requests to chat-0, which has about 16 requests waiting and a mean wait of 2.6 s
    evidence: {abandoned_share: 0.484, usual_abandoned_share: 0, requests: 496, waiting: 16, queue_seconds: 2.581, window_seconds: 80, pods_affected: 2, pods: 2}
  - The run of abandoned requests in chat ended after 6 min
cards_withheld/unallocatable:
  exactly:
  - summary: Node node-1 has offered only 6 of its 8 GPUs (nvidia_com_gpu) for 30 min
    evidence: {capacity: 8, allocatable: 6, withheld_seconds: 1800}
  - The shortage of allocatable GPUs on node-1 ended after 37 min
  unevenly:
  - summary: Node node-1 has offered only 6 of its 8 GPUs (nvidia_com_gpu) for 30 min
    evidence: {capacity: 8, allocatable: 6, withheld_seconds: 1815.302}
  - The shortage of allocatable GPUs on node-1 ended after 37 min
  sparsely:
  - summary: Node node-1 has offered only 6 of its 8 GPUs (nvidia_com_gpu) for 30 min
    evidence: {capacity: 8, allocatable: 6, withheld_seconds: 1800}
  - The shortage of allocatable GPUs on node-1 ended after 37 min
  widely:
  - summary: Node node-1 has offered only 6 of its 8 GPUs (nvidia_com_gpu) for 30 min
    evidence: {capacity: 8, allocatable: 6, withheld_seconds: 1800}
  - The shortage of allocatable GPUs on node-1 ended after 37 min
endpoints_unready/none_ready:
  exactly:
  - summary: The router of chat has 0 ready endpoints for 1 pod; the router does not list chat-0
    evidence: {ready_endpoints: 0, pods: 1}
  - The lack of ready endpoints in chat ended after 5 min
  unevenly:
  - summary: The router of chat has 0 ready endpoints for 1 pod; the router does not list chat-0
    evidence: {ready_endpoints: 0, pods: 1}
  - The lack of ready endpoints in chat ended after 6 min
  sparsely:
  - summary: The router of chat has 0 ready endpoints for 1 pod; the router does not list chat-0
    evidence: {ready_endpoints: 0, pods: 1}
  - The lack of ready endpoints in chat ended after 5 min
  widely:
  - summary: The router of chat has 0 ready endpoints for 2 pods; the router does not list chat-0 and chat-1
    evidence: {ready_endpoints: 0, pods: 2}
  - The lack of ready endpoints in chat ended after 5 min
endpoints_unready/some_unready:
  exactly:
  - summary: The router of chat has 1 ready endpoint for 2 pods
    evidence: {ready_endpoints: 1, pods: 2}
  - The lack of ready endpoints in chat ended after 5 min
  unevenly:
  - summary: The router of chat has 1 ready endpoint for 2 pods
    evidence: {ready_endpoints: 1, pods: 2}
  - The lack of ready endpoints in chat ended after 5 min
  sparsely:
  - summary: The router of chat has 1 ready endpoint for 2 pods
    evidence: {ready_endpoints: 1, pods: 2}
  - The lack of ready endpoints in chat ended after 5 min
  widely:
  - summary: The router of chat has 2 ready endpoints for 4 pods
    evidence: {ready_endpoints: 2, pods: 4}
  - The lack of ready endpoints in chat ended after 5 min
engine_imbalance/uneven_routing:
  exactly:
  - summary: In chat-0, engine 1 has 24 requests running, compared with as few as 8 requests running on engine 0 and engine 2; engine 1 is being sent more of the traffic
    evidence: {signals: 1, peers: 3, total_running: 40, running_high: 24, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 720, tokens_per_second_low: 240}
  - The imbalance between engines on chat-0 ended after 6 min
  unevenly:
  - summary: In chat-0, engine 1 has 24 requests running, compared with as few as 8 requests running on engine 0 and engine 2; engine 1 is being sent more of the traffic
    evidence: {signals: 1, peers: 3, total_running: 41.333, running_high: 24.333, running_low: 8.333, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.198, kv_usage_low: 0.197, tokens_per_second_high: 710.028,
      tokens_per_second_low: 236.676}
  - The imbalance between engines on chat-0 ended after 6 min
  sparsely:
  - summary: In chat-0, engine 1 has 24 requests running, compared with as few as 8 requests running on engine 0 and engine 2; the cause is not clear
    evidence: {signals: 1, peers: 3, total_running: 40, running_high: 24, running_low: 8, waiting_high: 0, waiting_low: 0, tokens_per_second_high: 720, tokens_per_second_low: 240}
  - The imbalance between engines on chat-0 ended after 5 min
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, in chat-0, engine 4 has 24 requests running, compared with as few as 8 requests running on engine 0, engine 2, engine 3 and 1 more; engine 4 is
      being sent more of the traffic
    evidence: {signals: 1, peers: 6, total_running: 80, running_high: 24, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 720, tokens_per_second_low: 240,
      pods_affected: 2, pods: 2}
  - The imbalance between engines in chat ended after 6 min
engine_stall/idle_with_clients:
  exactly:
  - summary: chat-0 looks idle but has served nothing for 20 s, although about 25 clients connected in that time
    evidence: {running: 0, waiting: 0, flat_seconds: 20, stuck_clients: 25, gave_up: 0}
  - summary: chat-0 looks idle but has served nothing for 55 s, although about 65 clients connected in that time, and 5 of them gave up
    evidence: {running: 0, waiting: 0, flat_seconds: 55, stuck_clients: 60, gave_up: 5}
  - summary: chat-0 looks idle but has served nothing for 90 s, although about 135 clients connected in that time, and 40 of them gave up
    evidence: {running: 0, waiting: 0, flat_seconds: 90, stuck_clients: 95, gave_up: 40}
  - The stall on chat-0 ended after 5 min
  unevenly:
  - summary: chat-0 looks idle but has served nothing for 29 s, although about 40 clients connected in that time
    evidence: {running: 0, waiting: 0, flat_seconds: 29.289, stuck_clients: 40, gave_up: 0}
  - summary: chat-0 looks idle but has served nothing for 59 s, although about 85 clients connected in that time, and 15 of them gave up
    evidence: {running: 0, waiting: 0, flat_seconds: 59.222, stuck_clients: 70, gave_up: 15}
  - summary: chat-0 looks idle but has served nothing for 105 s, although about 165 clients connected in that time, and 60 of them gave up
    evidence: {running: 0, waiting: 0, flat_seconds: 104.636, stuck_clients: 105, gave_up: 60}
  - The stall on chat-0 ended after 5 min
  sparsely: []
  widely:
  - summary: 2 of 2 pods of chat are stalled; for example, chat-0 looks idle but has served nothing for 20 s, although about 40 clients connected in that time
    evidence: {running: 0, waiting: 0, flat_seconds: 20, stuck_clients: 40, gave_up: 0, pods_affected: 2, pods: 2}
  - summary: 2 of 2 pods of chat are stalled; for example, chat-0 looks idle but has served nothing for 40 s, although about 80 clients connected in that time, and 20 of them gave up
    evidence: {running: 0, waiting: 0, flat_seconds: 40, stuck_clients: 60, gave_up: 20, pods_affected: 2, pods: 2}
  - summary: 2 of 2 pods of chat are stalled; for example, chat-0 looks idle but has served nothing for 100 s, although about 200 clients connected in that time, and 80 of them gave up
    evidence: {running: 0, waiting: 0, flat_seconds: 100, stuck_clients: 120, gave_up: 80, pods_affected: 2, pods: 2}
  - The stall in chat ended after 5 min
engine_stall/no_progress:
  exactly:
  - summary: chat-0 has made no progress for 20 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 20, stuck_clients: 0}
  - summary: chat-0 has made no progress for 90 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 90, stuck_clients: 0}
  - The stall on chat-0 ended after 5 min
  unevenly:
  - summary: chat-0 has made no progress for 30 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 29.826, stuck_clients: 0}
  - summary: chat-0 has made no progress for 90 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 90.467, stuck_clients: 0}
  - The stall on chat-0 ended after 5 min
  sparsely:
  - summary: chat-0 has made no progress for 30 s with 8 requests running
    evidence: {running: 8, waiting: 0, flat_seconds: 30}
  - summary: chat-0 has made no progress for 90 s with 8 requests running
    evidence: {running: 8, waiting: 0, flat_seconds: 90}
  - The stall on chat-0 ended after 6 min
  widely:
  - summary: 2 of 2 engines of chat-0 are stalled; for example, engine 0 of chat-0 has made no progress for 20 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 20, stuck_clients: 0, engines_affected: 2, engines: 2}
  - summary: 2 of 2 engines of chat-2 are stalled; for example, engine 0 of chat-2 has made no progress for 20 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 20, stuck_clients: 0, engines_affected: 2, engines: 2}
  - summary: 2 of 2 engines of chat-0 are stalled; for example, engine 0 of chat-0 has made no progress for 100 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 100, stuck_clients: 0, engines_affected: 2, engines: 2}
  - summary: 2 of 2 engines of chat-2 are stalled; for example, engine 0 of chat-2 has made no progress for 100 s with 8 requests running
    evidence: {running: 8, waiting: 0, deferred: 0, kv_usage: 0.2, flat_seconds: 100, stuck_clients: 0, engines_affected: 2, engines: 2}
  - The stall on chat-0 ended after 6 min
  - The stall on chat-2 ended after 6 min
engine_stall/not_admitting:
  exactly:
  - summary: chat-0 has not admitted any request for 20 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, deferred: 0, kv_usage: 0, flat_seconds: 20, stuck_clients: 0}
  - summary: chat-0 has not admitted any request for 90 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, deferred: 0, kv_usage: 0, flat_seconds: 90, stuck_clients: 0}
  - The stall on chat-0 ended after 5 min
  unevenly:
  - summary: chat-0 has not admitted any request for 30 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, deferred: 0, kv_usage: 0, flat_seconds: 29.826, stuck_clients: 0}
  - summary: chat-0 has not admitted any request for 90 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, deferred: 0, kv_usage: 0, flat_seconds: 90.467, stuck_clients: 0}
  - The stall on chat-0 ended after 5 min
  sparsely:
  - summary: chat-0 has not admitted any request for 30 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, flat_seconds: 30}
  - summary: chat-0 has not admitted any request for 90 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, flat_seconds: 90}
  - The stall on chat-0 ended after 6 min
  widely:
  - summary: 2 of 2 pods of chat are stalled; for example, engine 0 of chat-0 has not admitted any request for 20 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, deferred: 0, kv_usage: 0, flat_seconds: 20, stuck_clients: 0, pods_affected: 2, pods: 2}
  - summary: 2 of 2 pods of chat are stalled; for example, engine 0 of chat-0 has not admitted any request for 100 s with 3 requests waiting
    evidence: {running: 0, waiting: 3, deferred: 0, kv_usage: 0, flat_seconds: 100, stuck_clients: 0, pods_affected: 2, pods: 2}
  - The stall in chat ended after 6 min
error_rate/engine_errors:
  exactly:
  - summary: 23% of the last 96 requests to chat failed, mostly on chat-0 (22 failures)
    evidence: {error_share: 0.225, errors: 21.6, requests: 96, window_seconds: 60}
  - summary: 30% of the last 96 requests to chat failed, mostly on chat-0 (29 failures)
    evidence: {error_share: 0.3, errors: 28.8, requests: 96, window_seconds: 60}
  - The run of errors in chat ended after 7 min
  unevenly:
  - summary: 22% of the last 96 requests to chat failed, mostly on chat-0 (22 failures)
    evidence: {error_share: 0.225, errors: 21.6, requests: 96, window_seconds: 60}
  - summary: 30% of the last 96 requests to chat failed, mostly on chat-0 (29 failures)
    evidence: {error_share: 0.3, errors: 28.8, requests: 96, window_seconds: 60}
  - The run of errors in chat ended after 7 min
  sparsely:
  - summary: 100% of the last 22 requests to chat failed, mostly on chat-0 (22 failures)
    evidence: {error_share: 1, errors: 21.6, requests: 21.6, window_seconds: 60}
  - The run of errors in chat ended after 9 min
  widely:
  - summary: 22% of the last 512 requests to chat failed, mostly on chat-0 (58 failures) and chat-1 (58 failures)
    evidence: {error_share: 0.225, errors: 115.2, requests: 512, window_seconds: 80}
  - The run of errors in chat ended after 7 min
error_rate/http_errors:
  exactly:
  - summary: chat-0 answered 32% of its last 141 requests with 5xx; this pod gets 59% of the group's requests
    evidence: {error_share: 0.319, errors: 45, requests: 141, window_seconds: 60, server_errors: 45, traffic_share: 0.595}
  - The run of errors on chat-0 ended after 7 min
  unevenly:
  - summary: chat-0 answered 32% of its last 141 requests with 5xx; this pod gets 59% of the group's requests
    evidence: {error_share: 0.319, errors: 45, requests: 141, window_seconds: 60, server_errors: 45, traffic_share: 0.595}
  - The run of errors on chat-0 ended after 7 min
  sparsely:
  - summary: chat-0 answered 100% of its last 45 requests with 5xx; this pod gets 100% of the group's requests
    evidence: {error_share: 1, errors: 45, requests: 45, window_seconds: 60, server_errors: 45, traffic_share: 1}
  - The run of errors on chat-0 ended after 9 min
  widely:
  - summary: chat-0 answered 19% of its last 316 requests with 5xx
    evidence: {error_share: 0.19, errors: 60, requests: 316, window_seconds: 80, server_errors: 60}
  - summary: chat-2 answered 19% of its last 316 requests with 5xx
    evidence: {error_share: 0.19, errors: 60, requests: 316, window_seconds: 80, server_errors: 60}
  - summary: chat-0 answered 24% of its last 336 requests with 5xx
    evidence: {error_share: 0.238, errors: 80, requests: 336, window_seconds: 80, server_errors: 80}
  - summary: chat-2 answered 24% of its last 336 requests with 5xx
    evidence: {error_share: 0.238, errors: 80, requests: 336, window_seconds: 80, server_errors: 80}
  - The run of errors on chat-0 ended after 7 min
  - The run of errors on chat-2 ended after 7 min
error_rate/router_errors:
  exactly:
  - summary: 9% of the last 600 requests to chat failed, mostly with ModelServerError (56 failures)
    evidence: {error_share: 0.092, errors: 55.5, requests: 600, window_seconds: 60, errors_ModelServerError: 55.5}
  - The run of errors in chat ended after 7 min
  unevenly:
  - summary: 9% of the last 600 requests to chat failed, mostly with ModelServerError (56 failures)
    evidence: {error_share: 0.092, errors: 55.5, requests: 600, window_seconds: 60, errors_ModelServerError: 55.5}
  - The run of errors in chat ended after 7 min
  sparsely:
  - summary: 9% of the last 600 requests to chat failed, mostly with ModelServerError (56 failures)
    evidence: {error_share: 0.092, errors: 55.5, requests: 600, window_seconds: 60, errors_ModelServerError: 55.5}
  - The run of errors in chat ended after 7 min
  widely:
  - summary: 9% of the last 800 requests to chat failed, mostly with ModelServerError (74 failures)
    evidence: {error_share: 0.092, errors: 74, requests: 800, window_seconds: 80, errors_ModelServerError: 74}
  - The run of errors in chat ended after 7 min
gpu_fault/memory:
  exactly:
  - summary: 'chat-0 has a faulty GPU: GPU 1 of node-1 has bad memory that has not been remapped'
    evidence: {gpu_memory_errors: 0}
  - The GPU fault on chat-0 ended after 6 min
  unevenly:
  - summary: 'chat-0 has a faulty GPU: GPU 1 of node-1 has bad memory that has not been remapped'
    evidence: {gpu_memory_errors: 0}
  - The GPU fault on chat-0 ended after 6 min
  sparsely:
  - summary: 'chat-0 has a faulty GPU: GPU 1 of node-1 has bad memory that has not been remapped'
    evidence: {gpu_memory_errors: 0}
  - The GPU fault on chat-0 ended after 6 min
  widely:
  - summary: '2 of 2 pods of chat have faulty GPUs; for example, chat-0 has a faulty GPU: GPU 1 of node-1 has bad memory that has not been remapped'
    evidence: {gpu_memory_errors: 0, pods_affected: 2, pods: 2}
  - The GPU fault in chat ended after 6 min
kv_pressure/leak:
  exactly:
  - summary: 'chat-0 seems to leak KV cache: 23% of the cache is in use but belongs to no request, up from 1% in 6 min'
    evidence: {kv_usage: 0.247, running: 0, waiting: 0, leaked_share: 0.23, window_seconds: 360}
  - The KV cache pressure on chat-0 ended after 23 min
  unevenly:
  - summary: 'chat-0 seems to leak KV cache: 23% of the cache is in use but belongs to no request, up from 2% in 6 min'
    evidence: {kv_usage: 0.243, running: 0, waiting: 0, leaked_share: 0.226, window_seconds: 359.745}
  - The KV cache pressure on chat-0 ended after 23 min
  sparsely: []
  widely:
  - summary: '2 of 2 pods of chat are affected; for example, chat-0 seems to leak KV cache: 23% of the cache is in use but belongs to no request, up from 1% in 6 min'
    evidence: {kv_usage: 0.24, running: 0, waiting: 0, leaked_share: 0.227, window_seconds: 360, pods_affected: 2, pods: 2}
  - The KV cache pressure in chat ended after 24 min
kv_pressure/preemptions:
  exactly:
  - summary: The KV cache of chat-0 is 94% full, and the engine preempted 60 requests in the last 60 s
    evidence: {kv_usage: 0.94, running: 8, waiting: 0, preemptions: 60, window_seconds: 60}
  - The KV cache pressure on chat-0 ended after 6 min
  unevenly:
  - summary: The KV cache of chat-0 is 93% full, and the engine preempted 60 requests in the last 60 s
    evidence: {kv_usage: 0.929, running: 9, waiting: 0, preemptions: 60, window_seconds: 60.032}
  - The KV cache pressure on chat-0 ended after 6 min
  sparsely: []
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, the KV cache of engine 0 of chat-0 is 94% full, and the engine preempted 60 requests in the last 60 s
    evidence: {kv_usage: 0.94, running: 8, waiting: 0, preemptions: 60, window_seconds: 60, pods_affected: 2, pods: 2}
  - The KV cache pressure in chat ended after 6 min
kv_transfer_failures/transfers:
  exactly:
  - summary: chat-0 had 9 KV transfers fail in 2 min
    evidence: {failed_transfers: 9, failed_notifications: 0, window_seconds: 120}
  - The run of KV transfer failures on chat-0 ended after 7 min
  unevenly:
  - summary: chat-0 had 9 KV transfers fail in 120 s
    evidence: {failed_transfers: 9, failed_notifications: 0, window_seconds: 119.95}
  - The run of KV transfer failures on chat-0 ended after 7 min
  sparsely:
  - summary: chat-0 had 9 KV transfers fail in 2 min
    evidence: {failed_transfers: 9, failed_notifications: 0, window_seconds: 120}
  - The run of KV transfer failures on chat-0 ended after 7 min
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, chat-0 had 24 KV transfers fail in 3 min
    evidence: {failed_transfers: 24, failed_notifications: 0, window_seconds: 160, pods_affected: 2, pods: 2}
  - The run of KV transfer failures in chat ended after 7 min
latency_regression/api_server:
  exactly:
  - summary: 'chat: time to first token is 6.0 s (usually 200 ms), and the time is lost before the engine: the API server uses 100% of a CPU core'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 6, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 1, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  unevenly:
  - summary: 'chat: time to first token is 6.0 s (usually 200 ms), and the time is lost before the engine: the API server uses 99% of a CPU core'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 6, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 0.994, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  sparsely:
  - summary: 'chat: time to first token is 5.0 s (usually 200 ms), and inter-token latency is 30 ms (usually 30 ms)'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 5.033, usual_first_token_seconds: 0.2, queue_seconds: 0, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  widely:
  - summary: 'chat: time to first token is 6.0 s (usually 200 ms), and the time is lost before the engine: the API server uses 100% of a CPU core'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 6, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 1, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
latency_regression/decode:
  exactly:
  - summary: 'chat: inter-token latency is 60 ms (usually 30 ms), and load does not explain the rise'
    evidence: {token_gap_seconds: 0.06, usual_token_gap_seconds: 0.03, first_token_seconds: 0.4, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  unevenly:
  - summary: 'chat: inter-token latency is 55 ms (usually 30 ms), and load does not explain the rise'
    evidence: {token_gap_seconds: 0.055, usual_token_gap_seconds: 0.03, first_token_seconds: 0.367, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  sparsely:
  - summary: 'chat: inter-token latency is 55 ms (usually 30 ms), and load does not explain the rise'
    evidence: {token_gap_seconds: 0.055, usual_token_gap_seconds: 0.03, first_token_seconds: 0.367, usual_first_token_seconds: 0.2, queue_seconds: 0, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  widely:
  - summary: 'chat: inter-token latency is 60 ms (usually 30 ms), and load does not explain the rise'
    evidence: {token_gap_seconds: 0.06, usual_token_gap_seconds: 0.03, first_token_seconds: 0.4, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
latency_regression/prefill:
  exactly:
  - summary: 'chat: time to first token is 489 ms (usually 200 ms), and inter-token latency is 30 ms (usually 30 ms)'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 0.489, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  unevenly:
  - summary: 'chat: time to first token is 533 ms (usually 200 ms), and inter-token latency is 30 ms (usually 30 ms)'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 0.533, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  sparsely:
  - summary: 'chat: time to first token is 533 ms (usually 200 ms), and inter-token latency is 30 ms (usually 30 ms)'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 0.533, usual_first_token_seconds: 0.2, queue_seconds: 0, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  widely:
  - summary: 'chat: time to first token is 600 ms (usually 200 ms), and inter-token latency is 30 ms (usually 30 ms)'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 0.6, usual_first_token_seconds: 0.2, queue_seconds: 0, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
latency_regression/queue:
  exactly:
  - summary: 'chat: time to first token is 5.2 s (usually 200 ms), because requests wait 5.0 s in the queue'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 5.2, usual_first_token_seconds: 0.2, queue_seconds: 5, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  unevenly:
  - summary: 'chat: time to first token is 5.2 s (usually 200 ms), because requests wait 5.3 s in the queue'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 5.2, usual_first_token_seconds: 0.2, queue_seconds: 5.313, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - summary: 'chat: time to first token is 5.2 s (usually 200 ms), because requests wait 5.4 s in the queue'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 5.2, usual_first_token_seconds: 0.2, queue_seconds: 5.418, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 7 min
  sparsely:
  - summary: 'chat: time to first token is 4.4 s (usually 200 ms), because requests wait 4.2 s in the queue'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 4.367, usual_first_token_seconds: 0.2, queue_seconds: 4.167, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
  widely:
  - summary: 'chat: time to first token is 5.2 s (usually 200 ms), because requests wait 5.0 s in the queue'
    evidence: {token_gap_seconds: 0.03, usual_token_gap_seconds: 0.03, first_token_seconds: 5.2, usual_first_token_seconds: 0.2, queue_seconds: 5, api_server_cpu_share: 0.05, prompt_tokens_per_request: 300}
  - The latency regression in chat ended after 8 min
latency_regression/router:
  exactly:
  - summary: The router takes 300 ms to pick an endpoint for chat (usually 1 ms)
    evidence: {router_seconds: 0.3, usual_router_seconds: 0.001}
  - The latency regression in chat ended after 8 min
  unevenly:
  - summary: The router takes 250 ms to pick an endpoint for chat (usually 1 ms)
    evidence: {router_seconds: 0.25, usual_router_seconds: 0.001}
  - The latency regression in chat ended after 8 min
  sparsely:
  - summary: The router takes 250 ms to pick an endpoint for chat (usually 1 ms)
    evidence: {router_seconds: 0.25, usual_router_seconds: 0.001}
  - The latency regression in chat ended after 8 min
  widely:
  - summary: The router takes 300 ms to pick an endpoint for chat (usually 1 ms)
    evidence: {router_seconds: 0.3, usual_router_seconds: 0.001}
  - The latency regression in chat ended after 8 min
objective_burn/first_token:
  exactly:
  - summary: 'chat is missing its objective fast-start: 62% of requests waited over 1 s for their first token in the last 2 min (budget: 5%)'
    evidence: {missed_share: 0.625, burn_rate: 12.5, short_burn_rate: 20, window_seconds: 120, requests: 192, overdue: 0, under_seconds: 1, target: 0.95}
  - The budget burn of the objective fast-start in chat ended after 6 min
  unevenly:
  - summary: 'chat is missing its objective fast-start: 50% of requests waited over 1 s for their first token in the last 2 min (budget: 5%)'
    evidence: {missed_share: 0.5, burn_rate: 10, short_burn_rate: 20, window_seconds: 120, requests: 240, overdue: 0, under_seconds: 1, target: 0.95}
  - The budget burn of the objective fast-start in chat ended after 7 min
  sparsely:
  - summary: 'chat is missing its objective fast-start: 62% of requests waited over 1 s for their first token in the last 2 min (budget: 5%)'
    evidence: {missed_share: 0.625, burn_rate: 12.5, short_burn_rate: 20, window_seconds: 120, requests: 192, overdue: 0, under_seconds: 1, target: 0.95}
  - The budget burn of the objective fast-start in chat ended after 6 min
  widely:
  - summary: 'chat is missing its objective fast-start: 50% of requests waited over 1 s for their first token in the last 2 min (budget: 5%)'
    evidence: {missed_share: 0.5, burn_rate: 10, short_burn_rate: 15, window_seconds: 120, requests: 768, overdue: 0, under_seconds: 1, target: 0.95}
  - The budget burn of the objective fast-start in chat ended after 7 min
output_anomaly/corrupted:
  exactly:
  - summary: The model on chat-0 produced NaNs in 22 answers in the last 90 s
    evidence: {corrupted: 21.6, corrupted_share: 0.15, window_seconds: 90}
  - The run of wrong answers on chat-0 ended after 8 min
  unevenly:
  - summary: The model on chat-0 produced NaNs in 22 answers in the last 90 s
    evidence: {corrupted: 21.6, corrupted_share: 0.15, window_seconds: 89.558}
  - The run of wrong answers on chat-0 ended after 8 min
  sparsely: []
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, the model on chat-0 produced NaNs in 58 answers in the last 2 min
    evidence: {corrupted: 57.6, corrupted_share: 0.15, window_seconds: 120, pods_affected: 2, pods: 2}
  - The run of wrong answers in chat ended after 9 min
output_anomaly/empty_answers:
  exactly:
  - summary: 75% of chat-0's last 144 answers are empty or nearly empty (usually 0%; 0% on its peers)
    evidence: {empty_share: 0.75, usual_empty_share: 0, peers_empty_share: 0, tokens_per_answer: 150, answers: 144}
  - The run of wrong answers on chat-0 ended after 7 min
  unevenly:
  - summary: 75% of chat-0's last 144 answers are empty or nearly empty (usually 0%; 0% on its peers)
    evidence: {empty_share: 0.75, usual_empty_share: 0, peers_empty_share: 0, tokens_per_answer: 150, answers: 144}
  - The run of wrong answers on chat-0 ended after 7 min
  sparsely: []
  widely:
  - summary: 90% of chat-0's last 384 answers are empty or nearly empty (usually 9%; 0% on its peers)
    evidence: {empty_share: 0.9, usual_empty_share: 0.09, peers_empty_share: 0, tokens_per_answer: 150, answers: 384}
  - summary: 90% of chat-3's last 384 answers are empty or nearly empty (usually 9%; 0% on its peers)
    evidence: {empty_share: 0.9, usual_empty_share: 0.09, peers_empty_share: 0, tokens_per_answer: 150, answers: 384}
  - The run of wrong answers on chat-0 ended after 7 min
  - The run of wrong answers on chat-3 ended after 7 min
output_anomaly/runaway_length:
  exactly:
  - summary: 76% of chat-0's last 144 answers run to their token limit (usually 5%; 0% on its peers)
    evidence: {cut_off_share: 0.758, usual_cut_off_share: 0.05, peers_cut_off_share: 0, tokens_per_answer: 150, answers: 144}
  - The run of wrong answers on chat-0 ended after 7 min
  unevenly:
  - summary: 76% of chat-0's last 144 answers run to their token limit (usually 5%; 0% on its peers)
    evidence: {cut_off_share: 0.758, usual_cut_off_share: 0.05, peers_cut_off_share: 0, tokens_per_answer: 150, answers: 144}
  - The run of wrong answers on chat-0 ended after 7 min
  sparsely: []
  widely:
  - summary: 90% of chat-0's last 384 answers run to their token limit (usually 13%; 0% on its peers)
    evidence: {cut_off_share: 0.9, usual_cut_off_share: 0.135, peers_cut_off_share: 0, tokens_per_answer: 150, answers: 384}
  - summary: 90% of chat-3's last 384 answers run to their token limit (usually 13%; 0% on its peers)
    evidence: {cut_off_share: 0.9, usual_cut_off_share: 0.135, peers_cut_off_share: 0, tokens_per_answer: 150, answers: 384}
  - The run of wrong answers on chat-0 ended after 7 min
  - The run of wrong answers on chat-3 ended after 7 min
pods_pending/fragmentation:
  exactly:
  - summary: llm/large-0 has been Pending for 30 min. It asks for 4 GPUs (nvidia_com_gpu), and the cluster has 6 GPUs free, with at most 2 on any one node
    evidence: {pending_seconds: 1800, pods: 1, cards: 4, free_cards: 6, most_free_on_a_node: 2}
  - The wait for GPUs in chat ended after 37 min
  unevenly:
  - summary: llm/large-0 has been Pending for 30 min. It asks for 4 GPUs (nvidia_com_gpu), and the cluster has 6 GPUs free, with at most 2 on any one node
    evidence: {pending_seconds: 1815.302, pods: 1, cards: 4, free_cards: 6, most_free_on_a_node: 2}
  - The wait for GPUs in chat ended after 37 min
  sparsely:
  - summary: llm/large-0 has been Pending for 30 min. It asks for 4 GPUs (nvidia_com_gpu), and the cluster has 6 GPUs free, with at most 2 on any one node
    evidence: {pending_seconds: 1800, pods: 1, cards: 4, free_cards: 6, most_free_on_a_node: 2}
  - The wait for GPUs in chat ended after 37 min
  widely:
  - summary: llm/large-0 has been Pending for 30 min. It asks for 4 GPUs (nvidia_com_gpu), and the cluster has 6 GPUs free, with at most 2 on any one node
    evidence: {pending_seconds: 1800, pods: 1, cards: 4, free_cards: 6, most_free_on_a_node: 2}
  - The wait for GPUs in chat ended after 37 min
prefix_cache_drop/evictions:
  exactly:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 10%; the cache is fuller, so evictions explain the drop
    evidence: {prefix_hit_rate: 0.1, usual_prefix_hit_rate: 0.6, kv_usage: 0.85, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
  unevenly:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 18%; the cache is fuller, so evictions explain the drop
    evidence: {prefix_hit_rate: 0.183, usual_prefix_hit_rate: 0.6, kv_usage: 0.771, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
  sparsely:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 18%; the metrics that would show evictions or preemptions are missing
    evidence: {prefix_hit_rate: 0.183, usual_prefix_hit_rate: 0.6, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
  widely:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 10%; the cache is fuller, so evictions explain the drop
    evidence: {prefix_hit_rate: 0.1, usual_prefix_hit_rate: 0.6, kv_usage: 0.85, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
prefix_cache_drop/fewer_shared_prefixes:
  exactly:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 10%; neither evictions nor preemptions explain the drop
    evidence: {prefix_hit_rate: 0.1, usual_prefix_hit_rate: 0.6, kv_usage: 0.2, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
  unevenly:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 18%; neither evictions nor preemptions explain the drop
    evidence: {prefix_hit_rate: 0.183, usual_prefix_hit_rate: 0.6, kv_usage: 0.199, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
  sparsely:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 18%; the metrics that would show evictions or preemptions are missing
    evidence: {prefix_hit_rate: 0.183, usual_prefix_hit_rate: 0.6, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
  widely:
  - summary: The prefix cache hit rate of chat has fallen from 60% to 10%; neither evictions nor preemptions explain the drop
    evidence: {prefix_hit_rate: 0.1, usual_prefix_hit_rate: 0.6, kv_usage: 0.2, preemptions: 0, first_token_seconds: 0.2, usual_first_token_seconds: 0.2}
  - The fall in prefix cache hits in chat ended after 8 min
queue_delay/deferred:
  exactly:
  - summary: chat-0 has a standing queue in which requests wait about 50 s, with 40 requests waiting now; 95% of its queue is deferred
    evidence: {expected_wait_seconds: 50, waiting: 40, deferred_share: 0.95}
  - The queue delay on chat-0 ended after 10 min
  unevenly:
  - summary: chat-0 has a standing queue in which requests wait about 51 s, with 41 requests waiting now; 93% of its queue is deferred
    evidence: {expected_wait_seconds: 50.888, waiting: 41, deferred_share: 0.927}
  - The queue delay on chat-0 ended after 9 min
  sparsely: []
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, chat-0 has a standing queue in which requests wait about 50 s, with 40 requests waiting now; 95% of its queue is deferred
    evidence: {expected_wait_seconds: 50, waiting: 40, deferred_share: 0.95, pods_affected: 2, pods: 2}
  - The queue delay in chat ended after 10 min
queue_delay/standing_queue:
  exactly:
  - summary: 'chat-0 has a standing queue in which requests wait about 50 s, with 80 requests waiting now: the engine is at its cap of 8 running requests, with the KV cache 20% full'
    evidence: {expected_wait_seconds: 50, waiting: 80}
  - The queue delay on chat-0 ended after 10 min
  unevenly:
  - summary: 'chat-0 has a standing queue in which requests wait about 51 s, with 81 requests waiting now: the metrics do not show the bottleneck, with about 8 requests running and the KV cache 20% full'
    evidence: {expected_wait_seconds: 50.617, waiting: 81}
  - summary: 'chat-0 has a standing queue in which requests wait about 50 s, with 80 requests waiting now: the engine is at its cap of 9 running requests, with the KV cache 20% full'
    evidence: {expected_wait_seconds: 50.205, waiting: 80}
  - The queue delay on chat-0 ended after 9 min
  sparsely: []
  widely:
  - summary: '2 of 2 pods of chat are affected; for example, chat-0 has a standing queue in which requests wait about 50 s, with 80 requests waiting now: the engine is at its cap of 8 running requests,
      with the KV cache 20% full'
    evidence: {expected_wait_seconds: 50, waiting: 80, pods_affected: 2, pods: 2}
  - The queue delay in chat ended after 9 min
queue_growth/capacity:
  exactly:
  - summary: 'chat-0 has 25 requests waiting, growing by 29 per minute (the wait is about 8 s): the engine is at its cap of 16 running requests and low on cache, with the KV cache 93% full'
    evidence: {waiting: 25, growth_per_second: 0.486, expected_wait_seconds: 7.812, running: 16, max_num_seqs: 16, kv_usage: 0.93, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0,
      peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  unevenly:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute (the wait is about 9 s): the bottleneck is cache space, with the KV cache 92% full and about 16 requests running'
    evidence: {waiting: 28, growth_per_second: 0.51, expected_wait_seconds: 8.773, running: 16.5, kv_usage: 0.919, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  sparsely:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute: the engine is at its cap of 16 running requests, with unknown KV cache use'
    evidence: {waiting: 28, growth_per_second: 0.511, running: 16, max_num_seqs: 16, prompt_token_share: 0.667, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  widely:
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 40 requests waiting, growing by 30 per minute (the wait is about 12 s): the engine is at its cap of 16 running requests
      and low on cache, with the KV cache 93% full'
    evidence: {waiting: 40, growth_per_second: 0.5, expected_wait_seconds: 12.5, running: 16, max_num_seqs: 16, kv_usage: 0.93, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 1, peers_queueing: 1,
      pods_affected: 2, pods_queueing: 2, pods: 2}
  - The queue buildup in chat ended after 5 min
queue_growth/concurrency_cap:
  exactly:
  - summary: 'chat-0 has 25 requests waiting, growing by 29 per minute (the wait is about 8 s): the engine is at its cap of 16 running requests, with the KV cache 20% full'
    evidence: {waiting: 25, growth_per_second: 0.486, expected_wait_seconds: 7.812, running: 16, max_num_seqs: 16, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0,
      peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  unevenly:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute (the wait is about 9 s): the engine is at its cap of 17 running requests, with the KV cache 20% full'
    evidence: {waiting: 28, growth_per_second: 0.51, expected_wait_seconds: 8.773, running: 16.5, max_num_seqs: 17, kv_usage: 0.198, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0,
      peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  sparsely:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute: the engine is at its cap of 16 running requests, with unknown KV cache use'
    evidence: {waiting: 28, growth_per_second: 0.511, running: 16, max_num_seqs: 16, prompt_token_share: 0.667, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  widely:
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 40 requests waiting, growing by 30 per minute (the wait is about 12 s): the engine is at its cap of 16 running requests,
      with the KV cache 20% full'
    evidence: {waiting: 40, growth_per_second: 0.5, expected_wait_seconds: 12.5, running: 16, max_num_seqs: 16, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 1, peers_queueing: 1,
      pods_affected: 2, pods_queueing: 2, pods: 2}
  - The queue buildup in chat ended after 5 min
queue_growth/deferred:
  exactly:
  - summary: 'chat-0 has 25 requests waiting, growing by 29 per minute (the wait is about 42 s): 90% of the waiting requests are deferred'
    evidence: {waiting: 25, growth_per_second: 0.486, expected_wait_seconds: 41.667, running: 3, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0.898, peers: 0, peers_queueing: 0}
  - summary: 'chat-0 has 72 requests waiting, growing by 30 per minute (the wait is about 2 min): 90% of the waiting requests are deferred'
    evidence: {waiting: 72, growth_per_second: 0.5, expected_wait_seconds: 120, running: 3, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0.9, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  unevenly:
  - summary: 'chat-0 has 36 requests waiting, growing by 31 per minute (the wait is about 60 s): 87% of the waiting requests are deferred'
    evidence: {waiting: 36, growth_per_second: 0.517, expected_wait_seconds: 59.943, running: 3, kv_usage: 0.199, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0.865, peers: 0, peers_queueing: 0}
  - summary: 'chat-0 has 73 requests waiting, growing by 29 per minute (the wait is about 2 min): 89% of the waiting requests are deferred'
    evidence: {waiting: 73, growth_per_second: 0.487, expected_wait_seconds: 122.248, running: 3, kv_usage: 0.198, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0.887, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  sparsely:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute: the metrics do not show the bottleneck, with about 3 requests running and unknown KV cache use'
    evidence: {waiting: 28, growth_per_second: 0.511, running: 3, prompt_token_share: 0.667, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  widely:
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 40 requests waiting, growing by 30 per minute (the wait is about 67 s): 90% of the waiting requests are deferred'
    evidence: {waiting: 40, growth_per_second: 0.5, expected_wait_seconds: 66.667, running: 3, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0.9, peers: 1, peers_queueing: 1,
      pods_affected: 2, pods_queueing: 2, pods: 2}
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 80 requests waiting, growing by 30 per minute (the wait is about 2 min): 90% of the waiting requests are deferred'
    evidence: {waiting: 80, growth_per_second: 0.5, expected_wait_seconds: 133.333, running: 3, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0.9, peers: 1, peers_queueing: 1,
      pods_affected: 2, pods_queueing: 2, pods: 2}
  - The queue buildup in chat ended after 5 min
queue_growth/kv_cache:
  exactly:
  - summary: 'chat-0 has 25 requests waiting, growing by 29 per minute (the wait is about 9 s): the bottleneck is cache space, with the KV cache 93% full and about 14 requests running'
    evidence: {waiting: 25, growth_per_second: 0.486, expected_wait_seconds: 8.721, running: 14, kv_usage: 0.93, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  unevenly:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute (the wait is about 10 s): the bottleneck is cache space, with the KV cache 92% full and about 14 requests running'
    evidence: {waiting: 28, growth_per_second: 0.51, expected_wait_seconds: 9.947, running: 13.5, kv_usage: 0.919, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  sparsely:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute: the metrics do not show the bottleneck, with about 13 requests running and unknown KV cache use'
    evidence: {waiting: 28, growth_per_second: 0.511, running: 13, prompt_token_share: 0.667, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  widely:
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 40 requests waiting, growing by 30 per minute (the wait is about 14 s): the bottleneck is cache space, with the KV cache
      93% full and about 13 requests running'
    evidence: {waiting: 40, growth_per_second: 0.5, expected_wait_seconds: 14.371, running: 13, kv_usage: 0.93, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 1, peers_queueing: 1,
      pods_affected: 2, pods_queueing: 2, pods: 2}
  - The queue buildup in chat ended after 5 min
queue_growth/prefill:
  exactly:
  - summary: 'chat-0 has 25 requests waiting, growing by 29 per minute: the bottleneck is prefill (99% of the tokens are prompt tokens), with about 5 requests running and the KV cache 20% full'
    evidence: {waiting: 25, growth_per_second: 0.486, running: 5, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.99, deferred_share: 0, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  unevenly:
  - summary: 'chat-0 has 36 requests waiting, growing by 31 per minute: the bottleneck is prefill (99% of the tokens are prompt tokens), with about 5 requests running and the KV cache 20% full'
    evidence: {waiting: 36, growth_per_second: 0.517, running: 5, kv_usage: 0.199, preemptions: 0, prompt_token_share: 0.99, deferred_share: 0, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  sparsely:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute: the bottleneck is prefill (99% of the tokens are prompt tokens), with about 5 requests running and unknown KV cache use'
    evidence: {waiting: 28, growth_per_second: 0.511, running: 5, prompt_token_share: 0.99, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  widely:
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 40 requests waiting, growing by 30 per minute: the bottleneck is prefill (99% of the tokens are prompt tokens), with about
      5 requests running and the KV cache 20% full'
    evidence: {waiting: 40, growth_per_second: 0.5, running: 5, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.99, deferred_share: 0, peers: 1, peers_queueing: 1, pods_affected: 2, pods_queueing: 2,
      pods: 2}
  - The queue buildup in chat ended after 5 min
queue_growth/unknown:
  exactly:
  - summary: 'chat-0 has 25 requests waiting, growing by 29 per minute (the wait is about 31 s): the metrics do not show the bottleneck, with about 4 requests running and the KV cache 20% full'
    evidence: {waiting: 25, growth_per_second: 0.486, expected_wait_seconds: 31.25, running: 4, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0, peers_queueing: 0}
  - summary: 'chat-0 has 98 requests waiting, growing by 30 per minute (the wait is about 2 min): the metrics do not show the bottleneck, with about 4 requests running and the KV cache 20% full'
    evidence: {waiting: 98, growth_per_second: 0.5, expected_wait_seconds: 122.5, running: 4, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  unevenly:
  - summary: 'chat-0 has 36 requests waiting, growing by 31 per minute (the wait is about 45 s): the metrics do not show the bottleneck, with about 4 requests running and the KV cache 20% full'
    evidence: {waiting: 36, growth_per_second: 0.517, expected_wait_seconds: 44.957, running: 4, kv_usage: 0.199, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0, peers_queueing: 0}
  - summary: 'chat-0 has 102 requests waiting, growing by 29 per minute (the wait is about 2 min): the metrics do not show the bottleneck, with about 4 requests running and the KV cache 20% full'
    evidence: {waiting: 102, growth_per_second: 0.489, expected_wait_seconds: 126, running: 4, kv_usage: 0.198, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  sparsely:
  - summary: 'chat-0 has 28 requests waiting, growing by 31 per minute: the metrics do not show the bottleneck, with about 4 requests running and unknown KV cache use'
    evidence: {waiting: 28, growth_per_second: 0.511, running: 4, prompt_token_share: 0.667, peers: 0, peers_queueing: 0}
  - The queue buildup on chat-0 ended after 6 min
  widely:
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 40 requests waiting, growing by 30 per minute (the wait is about 50 s): the metrics do not show the bottleneck, with about
      4 requests running and the KV cache 20% full'
    evidence: {waiting: 40, growth_per_second: 0.5, expected_wait_seconds: 50, running: 4, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 1, peers_queueing: 1, pods_affected: 2,
      pods_queueing: 2, pods: 2}
  - summary: '2 of 2 pods of chat are queueing; for example, engine 1 of chat-0 has 100 requests waiting, growing by 30 per minute (the wait is about 2 min): the metrics do not show the bottleneck, with
      about 4 requests running and the KV cache 20% full'
    evidence: {waiting: 100, growth_per_second: 0.5, expected_wait_seconds: 125, running: 4, kv_usage: 0.2, preemptions: 0, prompt_token_share: 0.667, deferred_share: 0, peers: 1, peers_queueing: 1, pods_affected: 2,
      pods_queueing: 2, pods: 2}
  - The queue buildup in chat ended after 5 min
replica_flapping/size_changes:
  exactly:
  - summary: chat has been scaled 11 times in 20 min, changing direction 10 times
    evidence: {changes: 11, reversals: 10, pods: 1, window_seconds: 1205}
  - The flapping of the replica count in chat ended after 2 h
  unevenly:
  - summary: chat has been scaled 11 times in 20 min, changing direction 10 times
    evidence: {changes: 11, reversals: 10, pods: 1, window_seconds: 1199.824}
  - The flapping of the replica count in chat ended after 2 h
  sparsely:
  - summary: chat has been scaled 11 times in 20 min, changing direction 10 times
    evidence: {changes: 11, reversals: 10, pods: 1, window_seconds: 1200}
  - The flapping of the replica count in chat ended after 2 h
  widely:
  - summary: chat has been scaled 11 times in 20 min, changing direction 10 times
    evidence: {changes: 11, reversals: 10, pods: 2, window_seconds: 1200}
  - The flapping of the replica count in chat ended after 2 h
replica_imbalance/long_contexts:
  exactly:
  - summary: chat-0 has 8 requests running and 80% KV cache use, compared with 8 requests running and 20% KV cache use on chat-1; the requests on chat-0 have longer contexts
    evidence: {signals: 1, peers: 2, total_running: 16, running_high: 8, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.8, kv_usage_low: 0.2, tokens_per_second_high: 240, tokens_per_second_low: 240}
  - The imbalance in chat ended after 6 min
  unevenly:
  - summary: chat-0 has 8 requests running and 79% KV cache use, compared with 8 requests running and 20% KV cache use on chat-1; the requests on chat-0 have longer contexts
    evidence: {signals: 1, peers: 2, total_running: 16.667, running_high: 8.333, running_low: 8.333, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.791, kv_usage_low: 0.198, tokens_per_second_high: 240.032,
      tokens_per_second_low: 240.032}
  - The imbalance in chat ended after 6 min
  sparsely: []
  widely:
  - summary: chat-2 has 8 requests running and 80% KV cache use, compared with as few as 8 requests running and 20% KV cache use on chat-1 and chat-3; the requests on chat-2 have longer contexts
    evidence: {signals: 1, peers: 4, total_running: 64, running_high: 8, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.8, kv_usage_low: 0.2, tokens_per_second_high: 240, tokens_per_second_low: 240}
  - The imbalance in chat ended after 6 min
replica_imbalance/slow_replica:
  exactly:
  - summary: chat-0 has 32 requests running, compared with as few as 8 requests running on chat-1 and chat-2; chat-0 is slow, since it generates no more tokens despite the extra load
    evidence: {signals: 1, peers: 3, total_running: 48, running_high: 32, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 240, tokens_per_second_low: 240}
  - The imbalance in chat ended after 6 min
  unevenly:
  - summary: chat-0 has 32 requests running, compared with as few as 8 requests running on chat-1 and chat-2; chat-0 is slow, since it generates no more tokens despite the extra load
    evidence: {signals: 1, peers: 3, total_running: 49.333, running_high: 32.333, running_low: 8.333, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.197, kv_usage_low: 0.198, tokens_per_second_high: 236.676,
      tokens_per_second_low: 236.676}
  - The imbalance in chat ended after 6 min
  sparsely:
  - summary: chat-0 has 32 requests running, compared with as few as 8 requests running on chat-1 and chat-2; chat-0 is slow, since it generates no more tokens despite the extra load
    evidence: {signals: 1, peers: 3, total_running: 48, running_high: 32, running_low: 8, waiting_high: 0, waiting_low: 0, tokens_per_second_high: 240, tokens_per_second_low: 240}
  - The imbalance in chat ended after 6 min
  widely:
  - summary: chat-3 has 32 requests running, compared with as few as 8 requests running on chat-1, chat-2, chat-4 and 1 more; chat-3 is slow, since it generates no more tokens despite the extra load
    evidence: {signals: 1, peers: 6, total_running: 192, running_high: 32, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 240, tokens_per_second_low: 240}
  - summary: chat-3 has 16 requests running, compared with as few as 8 requests running on chat-1, chat-2, chat-4 and 1 more; chat-3 is being sent more of the traffic
    evidence: {signals: 1, peers: 6, total_running: 128, running_high: 16, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 240, tokens_per_second_low: 240}
  - The imbalance in chat ended after 6 min
replica_imbalance/starved_replica:
  exactly:
  - summary: chat-2 is starved of traffic, with 0 requests running, while chat-0 has 12 requests running
    evidence: {signals: 1, peers: 3, total_running: 23, running_high: 12, running_low: 0, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 360, tokens_per_second_low: 0}
  - The imbalance in chat ended after 6 min
  unevenly:
  - summary: chat-2 is starved of traffic, with 0 requests running, while chat-0 has 12 requests running
    evidence: {signals: 1, peers: 3, total_running: 24, running_high: 12.333, running_low: 0, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.199, kv_usage_low: 0.199, tokens_per_second_high: 366.184,
      tokens_per_second_low: 0}
  - The imbalance in chat ended after 6 min
  sparsely:
  - summary: chat-2 is starved of traffic, with 0 requests running, while chat-0 has 12 requests running
    evidence: {signals: 1, peers: 3, total_running: 23, running_high: 12, running_low: 0, waiting_high: 0, waiting_low: 0, tokens_per_second_high: 360, tokens_per_second_low: 0}
  - The imbalance in chat ended after 6 min
  widely:
  - summary: chat-2 and chat-5 are starved of traffic, with as few as 0 requests running, while chat-3 has 12 requests running
    evidence: {signals: 1, peers: 6, total_running: 92, running_high: 12, running_low: 0, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 360, tokens_per_second_low: 0}
  - The imbalance in chat ended after 6 min
replica_imbalance/uneven_routing:
  exactly:
  - summary: chat-0 has 24 requests running, compared with as few as 8 requests running on chat-1 and chat-2; chat-0 is being sent more of the traffic
    evidence: {signals: 1, peers: 3, total_running: 40, running_high: 24, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 720, tokens_per_second_low: 240}
  - The imbalance in chat ended after 6 min
  unevenly:
  - summary: chat-0 has 24 requests running, compared with as few as 8 requests running on chat-1 and chat-2; chat-0 is being sent more of the traffic
    evidence: {signals: 1, peers: 3, total_running: 41.333, running_high: 24.333, running_low: 8.333, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.197, kv_usage_low: 0.198, tokens_per_second_high: 710.028,
      tokens_per_second_low: 236.676}
  - The imbalance in chat ended after 6 min
  sparsely:
  - summary: chat-0 has 24 requests running, compared with as few as 8 requests running on chat-1 and chat-2; the cause is not clear
    evidence: {signals: 1, peers: 3, total_running: 40, running_high: 24, running_low: 8, waiting_high: 0, waiting_low: 0, tokens_per_second_high: 720, tokens_per_second_low: 240}
  - The imbalance in chat ended after 5 min
  widely:
  - summary: chat-3 has 24 requests running, compared with as few as 8 requests running on chat-1, chat-2, chat-4 and 1 more; chat-3 is being sent more of the traffic
    evidence: {signals: 1, peers: 6, total_running: 160, running_high: 24, running_low: 8, waiting_high: 0, waiting_low: 0, kv_usage_high: 0.2, kv_usage_low: 0.2, tokens_per_second_high: 720, tokens_per_second_low: 240}
  - The imbalance in chat ended after 6 min
replica_outlier/first_token:
  exactly:
  - summary: chat-0 has a time to first token of 700 ms, compared with 200 ms on its 2 peers, and load does not explain the difference
    evidence: {first_token_seconds: 0.7, peers_first_token_seconds: 0.2, peers: 2}
  - The difference from peers on chat-0 ended after 6 min
  unevenly:
  - summary: chat-0 has a time to first token of 700 ms, compared with 200 ms on its 2 peers, and load does not explain the difference
    evidence: {first_token_seconds: 0.7, peers_first_token_seconds: 0.2, peers: 2}
  - The difference from peers on chat-0 ended after 6 min
  sparsely:
  - summary: chat-0 has a time to first token of 700 ms, compared with 200 ms on its 2 peers, and load does not explain the difference
    evidence: {first_token_seconds: 0.7, peers_first_token_seconds: 0.2, peers: 2}
  - The difference from peers on chat-0 ended after 6 min
  widely:
  - summary: chat-0 has a time to first token of 800 ms, compared with 200 ms on its 5 peers, and load does not explain the difference
    evidence: {first_token_seconds: 0.8, peers_first_token_seconds: 0.2, peers: 5}
  - summary: chat-3 has a time to first token of 800 ms, compared with 200 ms on its 5 peers, and load does not explain the difference
    evidence: {first_token_seconds: 0.8, peers_first_token_seconds: 0.2, peers: 5}
  - The difference from peers on chat-0 ended after 7 min
  - The difference from peers on chat-3 ended after 7 min
replica_outlier/prefix_hit_rate:
  exactly:
  - summary: chat-0 has a prefix cache hit rate of 5%, compared with 60% on its 2 peers, and load does not explain the difference
    evidence: {prefix_hit_rate: 0.05, peers_prefix_hit_rate: 0.6, peers: 2}
  - The difference from peers on chat-0 ended after 8 min
  unevenly:
  - summary: chat-0 has a prefix cache hit rate of 14%, compared with 60% on its 2 peers, and load does not explain the difference
    evidence: {prefix_hit_rate: 0.142, peers_prefix_hit_rate: 0.6, peers: 2}
  - The difference from peers on chat-0 ended after 8 min
  sparsely:
  - summary: chat-0 has a prefix cache hit rate of 14%, compared with 60% on its 2 peers, and load does not explain the difference
    evidence: {prefix_hit_rate: 0.142, peers_prefix_hit_rate: 0.6, peers: 2}
  - The difference from peers on chat-0 ended after 8 min
  widely:
  - summary: chat-0 has a prefix cache hit rate of 5%, compared with 60% on its 5 peers, and load does not explain the difference
    evidence: {prefix_hit_rate: 0.05, peers_prefix_hit_rate: 0.6, peers: 5}
  - summary: chat-3 has a prefix cache hit rate of 5%, compared with 60% on its 5 peers, and load does not explain the difference
    evidence: {prefix_hit_rate: 0.05, peers_prefix_hit_rate: 0.6, peers: 5}
  - The difference from peers on chat-0 ended after 8 min
  - The difference from peers on chat-3 ended after 8 min
replica_outlier/token_gap:
  exactly:
  - summary: chat-0 has an inter-token latency of 55 ms, compared with 30 ms on its 2 peers, and load does not explain the difference
    evidence: {token_gap_seconds: 0.055, peers_token_gap_seconds: 0.03, peers: 2}
  - The difference from peers on chat-0 ended after 6 min
  unevenly:
  - summary: chat-0 has an inter-token latency of 55 ms, compared with 30 ms on its 2 peers, and load does not explain the difference
    evidence: {token_gap_seconds: 0.055, peers_token_gap_seconds: 0.03, peers: 2}
  - The difference from peers on chat-0 ended after 6 min
  sparsely:
  - summary: chat-0 has an inter-token latency of 55 ms, compared with 30 ms on its 2 peers, and load does not explain the difference
    evidence: {token_gap_seconds: 0.055, peers_token_gap_seconds: 0.03, peers: 2}
  - The difference from peers on chat-0 ended after 6 min
  widely:
  - summary: chat-0 has an inter-token latency of 60 ms, compared with 30 ms on its 5 peers, and load does not explain the difference
    evidence: {token_gap_seconds: 0.06, peers_token_gap_seconds: 0.03, peers: 5}
  - summary: chat-3 has an inter-token latency of 60 ms, compared with 30 ms on its 5 peers, and load does not explain the difference
    evidence: {token_gap_seconds: 0.06, peers_token_gap_seconds: 0.03, peers: 5}
  - The difference from peers on chat-0 ended after 7 min
  - The difference from peers on chat-3 ended after 7 min
restart_loop/repeated_restarts:
  exactly:
  - summary: chat-0 has restarted 3 times in 5 min
    evidence: {restarts: 3, window_seconds: 280}
  - The restart loop on chat-0 ended with a restart after 65 min
  unevenly:
  - summary: chat-0 has restarted 3 times in 4 min
    evidence: {restarts: 3, window_seconds: 269.706}
  - The restart loop on chat-0 ended with a restart after 65 min
  sparsely:
  - summary: chat-0 has restarted 3 times in 4 min
    evidence: {restarts: 3, window_seconds: 270}
  - The restart loop on chat-0 ended with a restart after 65 min
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, chat-0 has restarted 3 times in 5 min
    evidence: {restarts: 3, window_seconds: 280, pods_affected: 2, pods: 2}
  - The restart loop in chat ended with a restart after 65 min
rollout_regression/capacity:
  exactly:
  - summary: 'chat: the capacity of each engine is 7.1 requests/s on revision v2 and 14.1 requests/s on revision v1 (50% lower, or at least 41% after allowing for noise)'
    evidence: {engine_limit_per_second: 7.064, baseline_engine_limit_per_second: 14.128, worse_by: 0.5, worse_by_at_least: 0.405, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 9 min
  unevenly:
  - summary: 'chat: the capacity of each engine is 7.1 requests/s on revision v2 and 14.1 requests/s on revision v1 (50% lower, or at least 41% after allowing for noise)'
    evidence: {engine_limit_per_second: 7.064, baseline_engine_limit_per_second: 14.128, worse_by: 0.5, worse_by_at_least: 0.405, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 9 min
  sparsely:
  - summary: 'chat: the capacity of each engine is 7.1 requests/s on revision v2 and 14.1 requests/s on revision v1 (50% lower, or at least 41% after allowing for noise)'
    evidence: {engine_limit_per_second: 7.064, baseline_engine_limit_per_second: 14.128, worse_by: 0.5, worse_by_at_least: 0.405, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 8 min
  widely:
  - summary: 'chat: the capacity of each engine is 7.1 requests/s on revision v2 and 14.1 requests/s on revision v1 (50% lower, or at least 41% after allowing for noise)'
    evidence: {engine_limit_per_second: 7.064, baseline_engine_limit_per_second: 14.128, worse_by: 0.5, worse_by_at_least: 0.405, pods: 2, baseline_pods: 2}
  - The regression of the new revision in chat ended after 9 min
rollout_regression/draft_acceptance:
  exactly:
  - summary: 'chat: the share of draft tokens accepted is 50.0% on revision v2 and 75.0% on revision v1 (25.0 percentage points worse, or at least 20.1 points after allowing for noise)'
    evidence: {accepted_draft_share: 0.5, baseline_accepted_draft_share: 0.75, worse_by: 0.25, worse_by_at_least: 0.201, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  unevenly:
  - summary: 'chat: the share of draft tokens accepted is 50.0% on revision v2 and 75.0% on revision v1 (25.0 percentage points worse, or at least 20.1 points after allowing for noise)'
    evidence: {accepted_draft_share: 0.5, baseline_accepted_draft_share: 0.75, worse_by: 0.25, worse_by_at_least: 0.201, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  sparsely:
  - summary: 'chat: the share of draft tokens accepted is 50.0% on revision v2 and 75.0% on revision v1 (25.0 percentage points worse, or at least 20.1 points after allowing for noise)'
    evidence: {accepted_draft_share: 0.5, baseline_accepted_draft_share: 0.75, worse_by: 0.25, worse_by_at_least: 0.201, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  widely:
  - summary: 'chat: the share of draft tokens accepted is 50.0% on revision v2 and 75.0% on revision v1 (25.0 percentage points worse, or at least 22.3 points after allowing for noise)'
    evidence: {accepted_draft_share: 0.5, baseline_accepted_draft_share: 0.75, worse_by: 0.25, worse_by_at_least: 0.223, pods: 2, baseline_pods: 2}
  - The regression of the new revision in chat ended after 13 min
rollout_regression/errors:
  exactly:
  - summary: 'chat: the error rate is 4.0% on revision v2 and 0.0% on revision v1 (4.0 percentage points worse, or at least 1.7 points after allowing for noise)'
    evidence: {failed_share: 0.04, baseline_failed_share: 0, worse_by: 0.04, worse_by_at_least: 0.017, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  unevenly:
  - summary: 'chat: the error rate is 4.0% on revision v2 and 0.0% on revision v1 (4.0 percentage points worse, or at least 1.7 points after allowing for noise)'
    evidence: {failed_share: 0.04, baseline_failed_share: 0, worse_by: 0.04, worse_by_at_least: 0.017, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  sparsely:
  - summary: 100% of the last 29 requests to chat failed, mostly on chat-1 (29 failures); this began about when the rollout of revision v2 started
    evidence: {error_share: 1, errors: 28.8, requests: 28.8, window_seconds: 180}
  - The run of errors in chat ended after 14 min
  widely:
  - summary: 'chat: the error rate is 4.0% on revision v2 and 0.0% on revision v1 (4.0 percentage points worse, or at least 2.8 points after allowing for noise)'
    evidence: {failed_share: 0.04, baseline_failed_share: 0, worse_by: 0.04, worse_by_at_least: 0.028, pods: 2, baseline_pods: 2}
  - The regression of the new revision in chat ended after 13 min
rollout_regression/first_token:
  exactly:
  - summary: 'chat: time to first token is 500 ms on revision v2 and 200 ms on revision v1, at equal load (150% longer, or at least 130% after allowing for noise)'
    evidence: {first_token_seconds: 0.5, baseline_first_token_seconds: 0.2, worse_by: 1.5, worse_by_at_least: 1.304, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  unevenly:
  - summary: 'chat: time to first token is 500 ms on revision v2 and 200 ms on revision v1, at equal load (150% longer, or at least 130% after allowing for noise)'
    evidence: {first_token_seconds: 0.5, baseline_first_token_seconds: 0.2, worse_by: 1.5, worse_by_at_least: 1.304, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  sparsely:
  - summary: 'chat: time to first token is 500 ms on revision v2 and 200 ms on revision v1, at equal load (150% longer, or at least 130% after allowing for noise)'
    evidence: {first_token_seconds: 0.5, baseline_first_token_seconds: 0.2, worse_by: 1.5, worse_by_at_least: 1.304, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  widely:
  - summary: 'chat: time to first token is 500 ms on revision v2 and 200 ms on revision v1, at equal load (150% longer, or at least 139% after allowing for noise)'
    evidence: {first_token_seconds: 0.5, baseline_first_token_seconds: 0.2, worse_by: 1.5, worse_by_at_least: 1.392, pods: 2, baseline_pods: 2}
  - The regression of the new revision in chat ended after 13 min
rollout_regression/output:
  exactly:
  - summary: 'chat: the share of answers that run to their token limit is 20.0% on revision v2 and 0.0% on revision v1 (20.0 percentage points worse, or at least 15.1 points after allowing for noise)'
    evidence: {cut_off_share: 0.2, baseline_cut_off_share: 0, worse_by: 0.2, worse_by_at_least: 0.151, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  unevenly:
  - summary: 'chat: the share of answers that run to their token limit is 20.0% on revision v2 and 0.0% on revision v1 (20.0 percentage points worse, or at least 15.1 points after allowing for noise)'
    evidence: {cut_off_share: 0.2, baseline_cut_off_share: 0, worse_by: 0.2, worse_by_at_least: 0.151, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  sparsely: []
  widely:
  - summary: 'chat: the share of answers that run to their token limit is 20.0% on revision v2 and 0.0% on revision v1 (20.0 percentage points worse, or at least 17.3 points after allowing for noise)'
    evidence: {cut_off_share: 0.2, baseline_cut_off_share: 0, worse_by: 0.2, worse_by_at_least: 0.173, pods: 2, baseline_pods: 2}
  - The regression of the new revision in chat ended after 13 min
rollout_regression/token_gap:
  exactly:
  - summary: 'chat: inter-token latency is 60 ms on revision v2 and 30 ms on revision v1, at equal load (100% longer, or at least 100% after allowing for noise)'
    evidence: {token_gap_seconds: 0.06, baseline_token_gap_seconds: 0.03, worse_by: 1, worse_by_at_least: 1, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 13 min
  unevenly:
  - summary: 'chat: inter-token latency is 60 ms on revision v2 and 30 ms on revision v1, at equal load (100% longer, or at least 100% after allowing for noise)'
    evidence: {token_gap_seconds: 0.06, baseline_token_gap_seconds: 0.03, worse_by: 1, worse_by_at_least: 1, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  sparsely:
  - summary: 'chat: inter-token latency is 60 ms on revision v2 and 30 ms on revision v1, at equal load (100% longer, or at least 100% after allowing for noise)'
    evidence: {token_gap_seconds: 0.06, baseline_token_gap_seconds: 0.03, worse_by: 1, worse_by_at_least: 1, pods: 1, baseline_pods: 1}
  - The regression of the new revision in chat ended after 12 min
  widely:
  - summary: 'chat: inter-token latency is 60 ms on revision v2 and 30 ms on revision v1, at equal load (100% longer, or at least 100% after allowing for noise)'
    evidence: {token_gap_seconds: 0.06, baseline_token_gap_seconds: 0.03, worse_by: 1, worse_by_at_least: 1, pods: 2, baseline_pods: 2}
  - The regression of the new revision in chat ended after 13 min
router_saturation/evicting:
  exactly:
  - summary: The router of chat evicted 45 waiting requests in 60 s
    evidence: {rejected: 0, evicted: 45, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  unevenly:
  - summary: The router of chat evicted 45 waiting requests in 60 s
    evidence: {rejected: 0, evicted: 45, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  sparsely:
  - summary: The router of chat evicted 45 waiting requests in 60 s
    evidence: {rejected: 0, evicted: 45, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  widely:
  - summary: The router of chat evicted 60 waiting requests in 80 s
    evidence: {rejected: 0, evicted: 60, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
router_saturation/queueing:
  exactly:
  - summary: The router of chat holds about 15 requests in its own queue
    evidence: {rejected: 0, evicted: 0, queue_size: 15, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  unevenly:
  - summary: The router of chat holds about 15 requests in its own queue
    evidence: {rejected: 0, evicted: 0, queue_size: 15, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  sparsely:
  - summary: The router of chat holds about 15 requests in its own queue
    evidence: {rejected: 0, evicted: 0, queue_size: 15, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  widely:
  - summary: The router of chat holds about 15 requests in its own queue
    evidence: {rejected: 0, evicted: 0, queue_size: 15, saturation: 0.4}
  - The router saturation in chat ended after 7 min
router_saturation/rejecting:
  exactly:
  - summary: The router of chat rejected 45 requests in 60 s
    evidence: {rejected: 45, evicted: 0, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  unevenly:
  - summary: The router of chat rejected 45 requests in 60 s
    evidence: {rejected: 45, evicted: 0, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  sparsely:
  - summary: The router of chat rejected 45 requests in 60 s
    evidence: {rejected: 45, evicted: 0, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
  widely:
  - summary: The router of chat rejected 60 requests in 80 s
    evidence: {rejected: 60, evicted: 0, queue_size: 0, saturation: 0.4}
  - The router saturation in chat ended after 7 min
router_saturation/saturated:
  exactly:
  - summary: The router of chat reports that the pool is 110% saturated
    evidence: {rejected: 0, evicted: 0, queue_size: 0, saturation: 1.1}
  - The router saturation in chat ended after 6 min
  unevenly:
  - summary: The router of chat reports that the pool is 110% saturated
    evidence: {rejected: 0, evicted: 0, queue_size: 0, saturation: 1.1}
  - The router saturation in chat ended after 6 min
  sparsely:
  - summary: The router of chat reports that the pool is 110% saturated
    evidence: {rejected: 0, evicted: 0, queue_size: 0, saturation: 1.1}
  - The router saturation in chat ended after 6 min
  widely:
  - summary: The router of chat reports that the pool is 110% saturated
    evidence: {rejected: 0, evicted: 0, queue_size: 0, saturation: 1.1}
  - The router saturation in chat ended after 7 min
router_view_mismatch/stale_view:
  exactly:
  - summary: The router sees 30 requests waiting on chat-0, but the pod reports 0
    evidence: {router_waiting: 30, waiting: 0, first_engine_waiting: 0}
  - The router's misreading of the queue on chat-0 ended after 6 min
  unevenly:
  - summary: The router sees 30 requests waiting on chat-0, but the pod reports 0
    evidence: {router_waiting: 30, waiting: 0, first_engine_waiting: 0}
  - The router's misreading of the queue on chat-0 ended after 6 min
  sparsely:
  - summary: The router sees 30 requests waiting on chat-0, but the pod reports 0
    evidence: {router_waiting: 30, waiting: 0, first_engine_waiting: 0}
  - The router's misreading of the queue on chat-0 ended after 6 min
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, the router sees 30 requests waiting on chat-0, but the pod reports 0
    evidence: {router_waiting: 30, waiting: 0, first_engine_waiting: 0, pods_affected: 2, pods: 2}
  - The router's misreading of the queue in chat ended after 6 min
saturation_forecast/kv_cache:
  exactly:
  - summary: 'Demand on chat has risen from 4.0 to 7.7 requests/s in 7 min, and will reach the group''s limit of 9.5 requests/s in about 4 min (the limit is set by the KV cache): add 1 replica'
    evidence: {arrivals_per_second: 7.691, arrivals_gained_per_minute: 0.521, limit_requests_per_second: 9.536, limit_at_least_per_second: 7.066, limit_at_most_per_second: 10.39, seconds_to_saturation: 213,
      replicas: 1, replicas_to_add: 1}
  - The warning of saturation in chat ended after 12 min
  unevenly:
  - summary: 'Demand on chat has risen from 4.0 to 8.1 requests/s in 8 min, and will reach the group''s limit of 9.7 requests/s in about 3 min (the limit is set by the KV cache): add 1 replica'
    evidence: {arrivals_per_second: 8.116, arrivals_gained_per_minute: 0.489, limit_requests_per_second: 9.718, limit_at_least_per_second: 7.489, limit_at_most_per_second: 10.574, seconds_to_saturation: 197,
      replicas: 1, replicas_to_add: 1}
  - The warning of saturation in chat ended after 13 min
  sparsely: []
  widely:
  - summary: 'Demand on chat has risen from 16.0 to 30.3 requests/s in 8 min, and will reach the group''s limit of 37.8 requests/s in about 4 min (the limit is set by the KV cache): add 1 replica'
    evidence: {arrivals_per_second: 30.348, arrivals_gained_per_minute: 1.835, limit_requests_per_second: 37.815, limit_at_least_per_second: 28.898, limit_at_most_per_second: 40.378, seconds_to_saturation: 244,
      replicas: 2, replicas_to_add: 1}
  - The warning of saturation in chat ended after 13 min
speculation_drop/below_baseline:
  exactly:
  - summary: chat-0 accepts 10% of its draft tokens (usually 60%), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.1, usual_accepted_draft_share: 0.6}
  - The fall in draft acceptance on chat-0 ended after 8 min
  unevenly:
  - summary: chat-0 accepts 18% of its draft tokens (usually 60%), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.183, usual_accepted_draft_share: 0.6}
  - The fall in draft acceptance on chat-0 ended after 8 min
  sparsely:
  - summary: chat-0 accepts 18% of its draft tokens (usually 60%), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.183, usual_accepted_draft_share: 0.6}
  - The fall in draft acceptance on chat-0 ended after 8 min
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, chat-0 accepts 10% of its draft tokens (usually 60%), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.1, usual_accepted_draft_share: 0.6, pods_affected: 2, pods: 2}
  - The fall in draft acceptance in chat ended after 8 min
speculation_drop/below_peers:
  exactly:
  - summary: chat-0 accepts 18% of its draft tokens (60% on its peers), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.183, peers_accepted_draft_share: 0.6}
  - The fall in draft acceptance on chat-0 ended after 6 min
  unevenly:
  - summary: chat-0 accepts 18% of its draft tokens (60% on its peers), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.183, peers_accepted_draft_share: 0.6}
  - The fall in draft acceptance on chat-0 ended after 6 min
  sparsely:
  - summary: chat-0 accepts 18% of its draft tokens (60% on its peers), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.183, peers_accepted_draft_share: 0.6}
  - The fall in draft acceptance on chat-0 ended after 6 min
  widely:
  - summary: chat-0 accepts 18% of its draft tokens (60% on its peers), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.183, peers_accepted_draft_share: 0.6}
  - summary: chat-2 accepts 18% of its draft tokens (60% on its peers), so each step generates fewer tokens
    evidence: {accepted_draft_share: 0.183, peers_accepted_draft_share: 0.6}
  - The fall in draft acceptance on chat-0 ended after 7 min
  - The fall in draft acceptance on chat-2 ended after 7 min
target_down/refused:
  exactly:
  - summary: chat-0 has not answered for 30 s (connection refused)
    evidence: {down_seconds: 30, failed_scrapes: 6}
  - The outage on chat-0 ended after 5 min
  unevenly:
  - summary: chat-0 has not answered for 44 s (connection refused)
    evidence: {down_seconds: 44.422, failed_scrapes: 3}
  - The outage on chat-0 ended after 5 min
  sparsely:
  - summary: chat-0 has not answered for 30 s (connection refused)
    evidence: {down_seconds: 30, failed_scrapes: 2}
  - The outage on chat-0 ended after 5 min
  widely:
  - summary: chat-0 has not answered for 40 s (connection refused)
    evidence: {down_seconds: 40, failed_scrapes: 2}
  - summary: chat-2 has not answered for 40 s (connection refused)
    evidence: {down_seconds: 40, failed_scrapes: 2}
  - The outage on chat-0 ended after 5 min
  - The outage on chat-2 ended after 5 min
telemetry_gap/no_engine_series:
  exactly:
  - summary: 'chat-0 answers but has returned no usable metrics for 60 s: off'
    evidence: {blind_seconds: 60}
  - The telemetry gap on chat-0 ended after 5 min
  unevenly:
  - summary: 'chat-0 answers but has returned no usable metrics for 75 s: off'
    evidence: {blind_seconds: 75.075}
  - The telemetry gap on chat-0 ended after 5 min
  sparsely:
  - summary: 'chat-0 answers but has returned no usable metrics for 60 s: off'
    evidence: {blind_seconds: 60}
  - The telemetry gap on chat-0 ended after 5 min
  widely:
  - summary: '2 of 2 pods of chat are affected; for example, chat-0 answers but has returned no usable metrics for 60 s: off'
    evidence: {blind_seconds: 60, pods_affected: 2, pods: 2}
  - The telemetry gap in chat ended after 5 min
telemetry_gap/unscraped_ranks:
  exactly:
  - summary: chat-0 has had no metrics from 7 data-parallel ranks for 60 s
    evidence: {blind_seconds: 60, unscraped_ranks: 7}
  - The telemetry gap on chat-0 ended after 5 min
  unevenly:
  - summary: chat-0 has had no metrics from 7 data-parallel ranks for 60 s
    evidence: {blind_seconds: 60.032, unscraped_ranks: 7}
  - The telemetry gap on chat-0 ended after 5 min
  sparsely:
  - summary: chat-0 has had no metrics from 7 data-parallel ranks for 60 s
    evidence: {blind_seconds: 60, unscraped_ranks: 7}
  - The telemetry gap on chat-0 ended after 5 min
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, chat-0 has had no metrics from 7 data-parallel ranks for 60 s
    evidence: {blind_seconds: 60, unscraped_ranks: 7, pods_affected: 2, pods: 2}
  - The telemetry gap in chat ended after 5 min
throughput_collapse/slow_steps:
  exactly:
  - summary: chat-0 generates 12.0 tokens/s (usually 240), with about 8 requests running and 0 waiting
    evidence: {tokens_per_second: 12, usual_tokens_per_second: 240, running: 8, waiting: 0}
  - summary: chat-0 generates 12.0 tokens/s (usually 240), with about 8 requests running and 0 waiting
    evidence: {tokens_per_second: 12, usual_tokens_per_second: 240, running: 8, waiting: 0}
  - The throughput collapse on chat-0 ended after 6 min
  unevenly:
  - summary: chat-0 generates 12.0 tokens/s (usually 239), with about 9 requests running and 0 waiting
    evidence: {tokens_per_second: 11.994, usual_tokens_per_second: 239.3, running: 8.748, waiting: 0}
  - summary: chat-0 generates 11.9 tokens/s (usually 239), with about 9 requests running and 0 waiting
    evidence: {tokens_per_second: 11.873, usual_tokens_per_second: 239.3, running: 8.749, waiting: 0}
  - The throughput collapse on chat-0 ended after 6 min
  sparsely:
  - summary: chat-0 generates 12.0 tokens/s (usually 240), with about 8 requests running and 0 waiting
    evidence: {tokens_per_second: 12, usual_tokens_per_second: 240, running: 8, waiting: 0}
  - summary: chat-0 generates 12.0 tokens/s (usually 240), with about 8 requests running and 0 waiting
    evidence: {tokens_per_second: 12, usual_tokens_per_second: 240, running: 8, waiting: 0}
  - The throughput collapse on chat-0 ended after 6 min
  widely:
  - summary: 2 of 2 pods of chat are affected; for example, chat-0 generates 24.0 tokens/s (usually 480), with about 16 requests running and 0 waiting
    evidence: {tokens_per_second: 24, usual_tokens_per_second: 480, running: 16, waiting: 0, pods_affected: 2, pods: 2}
  - summary: 2 of 2 pods of chat are affected; for example, chat-0 generates 24.0 tokens/s (usually 480), with about 16 requests running and 0 waiting
    evidence: {tokens_per_second: 24, usual_tokens_per_second: 480, running: 16, waiting: 0, pods_affected: 2, pods: 2}
  - The throughput collapse in chat ended after 6 min
traffic_drop/requests:
  exactly:
  - summary: Traffic to chat is down to 0.2 requests/s (usually 2.4), while its pods are fine
    evidence: {requests_per_second: 0.2, usual_requests_per_second: 2.4}
  - The fall in traffic in chat ended after 8 min
  unevenly:
  - summary: Traffic to chat is down to 0.201 requests/s (usually 2.4), while its pods are fine
    evidence: {requests_per_second: 0.201, usual_requests_per_second: 2.401}
  - The fall in traffic in chat ended after 8 min
  sparsely:
  - summary: Traffic to chat is down to 0.2 requests/s (usually 2.4), while its pods are fine
    evidence: {requests_per_second: 0.2, usual_requests_per_second: 2.4}
  - The fall in traffic in chat ended after 8 min
  widely:
  - summary: Traffic to chat is down to 1.9 requests/s (usually 9.6), while its pods are fine
    evidence: {requests_per_second: 1.9, usual_requests_per_second: 9.6}
  - The fall in traffic in chat ended after 9 min
