abandoned_requests/gave_up_waiting:
  exactly:
  - abandoned_requests firing gave_up_waiting critical at 240 s, since 180 s, high confidence, limited by concurrency_cap
  - abandoned_requests recovered at 570 s, since 180 s
  unevenly:
  - abandoned_requests firing gave_up_waiting critical at 240.738 s, since 180.693 s, high confidence, limited by unknown
  - abandoned_requests recovered at 570.689 s, since 180.693 s
  sparsely: []
  widely:
  - abandoned_requests firing gave_up_waiting warning at 280 s, since 200 s, high confidence, limited by concurrency_cap
  - abandoned_requests recovered at 560 s, since 200 s
cards_withheld/unallocatable:
  exactly:
  - cards_withheld firing unallocatable warning at 2000 s, since 200 s, high confidence
  - cards_withheld recovered at 2430 s, since 200 s
  unevenly:
  - cards_withheld firing unallocatable warning at 2025.871 s, since 210.569 s, high confidence
  - cards_withheld recovered at 2445.085 s, since 210.569 s
  sparsely:
  - cards_withheld firing unallocatable warning at 2010 s, since 210 s, high confidence
  - cards_withheld recovered at 2430 s, since 210 s
  widely:
  - cards_withheld firing unallocatable warning at 2000 s, since 200 s, high confidence
  - cards_withheld recovered at 2440 s, since 200 s
endpoints_unready/none_ready:
  exactly:
  - endpoints_unready firing none_ready critical at 245 s, since 200 s, high confidence
  - endpoints_unready recovered at 515 s, since 200 s
  unevenly:
  - endpoints_unready firing none_ready critical at 255.686 s, since 210.569 s, high confidence
  - endpoints_unready recovered at 540.583 s, since 210.569 s
  sparsely:
  - endpoints_unready firing none_ready critical at 255 s, since 210 s, high confidence
  - endpoints_unready recovered at 525 s, since 210 s
  widely:
  - endpoints_unready firing none_ready critical at 240 s, since 200 s, high confidence
  - endpoints_unready recovered at 520 s, since 200 s
endpoints_unready/some_unready:
  exactly:
  - endpoints_unready firing some_unready warning at 245 s, since 200 s, high confidence
  - endpoints_unready recovered at 515 s, since 200 s
  unevenly:
  - endpoints_unready firing some_unready warning at 255.352 s, since 210.75 s, high confidence
  - endpoints_unready recovered at 525.879 s, since 210.75 s
  sparsely:
  - endpoints_unready firing some_unready warning at 255 s, since 210 s, high confidence
  - endpoints_unready recovered at 525 s, since 210 s
  widely:
  - endpoints_unready firing some_unready warning at 240 s, since 200 s, high confidence
  - endpoints_unready recovered at 520 s, since 200 s
engine_imbalance/uneven_routing:
  exactly:
  - engine_imbalance firing uneven_routing warning at 240 s, since 185 s, low confidence
  - engine_imbalance recovered at 555 s, since 185 s
  unevenly:
  - engine_imbalance firing uneven_routing warning at 255.689 s, since 195.65 s, low confidence
  - engine_imbalance recovered at 570.012 s, since 195.65 s
  sparsely:
  - engine_imbalance firing unknown warning at 315 s, since 255 s, low confidence
  - engine_imbalance recovered at 555 s, since 255 s
  widely:
  - engine_imbalance firing uneven_routing warning at 240 s, since 195 s, low confidence
  - engine_imbalance recovered at 560 s, since 195 s
engine_stall/idle_with_clients:
  exactly:
  - engine_stall firing idle_with_clients info at 225 s, since 205 s, medium confidence, restart_pod is not safe
  - engine_stall updated idle_with_clients warning at 260 s, since 205 s, medium confidence, restart_pod is not safe
  - engine_stall updated idle_with_clients critical at 295 s, since 205 s, medium confidence, restart_pod is not safe
  - engine_stall recovered at 510 s, since 205 s
  unevenly:
  - engine_stall firing idle_with_clients info at 240.096 s, since 210.807 s, medium confidence, restart_pod is not safe
  - engine_stall updated idle_with_clients warning at 270.029 s, since 210.807 s, medium confidence, restart_pod is not safe
  - engine_stall updated idle_with_clients critical at 315.443 s, since 210.807 s, medium confidence, restart_pod is not safe
  - engine_stall recovered at 525.031 s, since 210.807 s
  sparsely: []
  widely:
  - engine_stall firing idle_with_clients info at 240 s, since 220 s, medium confidence, restart_pod is not safe
  - engine_stall updated idle_with_clients warning at 260 s, since 220 s, medium confidence, restart_pod is not safe
  - engine_stall updated idle_with_clients critical at 320 s, since 220 s, medium confidence, restart_pod is not safe
  - engine_stall recovered at 520 s, since 220 s
engine_stall/no_progress:
  exactly:
  - engine_stall firing no_progress warning at 215 s, since 195 s, high confidence, restart_pod is not safe
  - engine_stall updated no_progress critical at 285 s, since 195 s, high confidence, restart_pod is safe
  - engine_stall recovered at 510 s, since 195 s
  unevenly:
  - engine_stall firing no_progress warning at 225.214 s, since 195.388 s, high confidence, restart_pod is not safe
  - engine_stall updated no_progress critical at 285.855 s, since 195.388 s, high confidence, restart_pod is safe
  - engine_stall recovered at 525.031 s, since 195.388 s
  sparsely:
  - engine_stall firing no_progress warning at 225 s, since 195 s, high confidence, restart_pod is not safe
  - engine_stall updated no_progress critical at 285 s, since 195 s, high confidence, restart_pod is safe
  - engine_stall recovered at 525 s, since 195 s
  widely:
  - engine_stall firing no_progress warning at 200 s, since 180 s, high confidence, restart_pod is not safe
  - engine_stall firing no_progress warning at 200 s, since 180 s, high confidence, restart_pod is not safe
  - engine_stall updated no_progress critical at 280 s, since 180 s, high confidence, restart_pod is not safe
  - engine_stall updated no_progress critical at 280 s, since 180 s, high confidence, restart_pod is not safe
  - engine_stall recovered at 520 s, since 180 s
  - engine_stall recovered at 520 s, since 180 s
engine_stall/not_admitting:
  exactly:
  - engine_stall firing not_admitting warning at 215 s, since 195 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall updated not_admitting critical at 285 s, since 195 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall recovered at 510 s, since 195 s
  unevenly:
  - engine_stall firing not_admitting warning at 225.214 s, since 195.388 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall updated not_admitting critical at 285.855 s, since 195.388 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall recovered at 525.031 s, since 195.388 s
  sparsely:
  - engine_stall firing not_admitting warning at 225 s, since 195 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall updated not_admitting critical at 285 s, since 195 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall recovered at 525 s, since 195 s
  widely:
  - engine_stall firing not_admitting warning at 200 s, since 180 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall updated not_admitting critical at 280 s, since 180 s, high confidence, limited by unknown, restart_pod is not safe
  - engine_stall recovered at 520 s, since 180 s
error_rate/engine_errors:
  exactly:
  - error_rate firing engine_errors warning at 240 s, since 180 s, high confidence
  - error_rate updated engine_errors critical at 270 s, since 180 s, high confidence
  - error_rate recovered at 600 s, since 180 s
  unevenly:
  - error_rate firing engine_errors warning at 240.34 s, since 180.34 s, high confidence
  - error_rate updated engine_errors critical at 270.601 s, since 180.34 s, high confidence
  - error_rate recovered at 600.028 s, since 180.34 s
  sparsely:
  - error_rate firing engine_errors critical at 240 s, since 180 s, high confidence
  - error_rate recovered at 720 s, since 180 s
  widely:
  - error_rate firing engine_errors critical at 240 s, since 160 s, high confidence
  - error_rate recovered at 600 s, since 160 s
error_rate/http_errors:
  exactly:
  - error_rate firing http_errors critical at 240 s, since 180 s, high confidence
  - error_rate recovered at 600 s, since 180 s
  unevenly:
  - error_rate firing http_errors critical at 240.012 s, since 180.177 s, high confidence
  - error_rate recovered at 600.511 s, since 180.177 s
  sparsely:
  - error_rate firing http_errors critical at 240 s, since 180 s, high confidence
  - error_rate recovered at 720 s, since 180 s
  widely:
  - error_rate firing http_errors warning at 240 s, since 160 s, high confidence
  - error_rate firing http_errors warning at 240 s, since 160 s, high confidence
  - error_rate updated http_errors critical at 280 s, since 160 s, high confidence
  - error_rate updated http_errors critical at 280 s, since 160 s, high confidence
  - error_rate recovered at 600 s, since 160 s
  - error_rate recovered at 600 s, since 160 s
error_rate/router_errors:
  exactly:
  - error_rate firing router_errors warning at 240 s, since 180 s, high confidence
  - error_rate recovered at 600 s, since 180 s
  unevenly:
  - error_rate firing router_errors warning at 240.34 s, since 180.34 s, high confidence
  - error_rate recovered at 600.028 s, since 180.34 s
  sparsely:
  - error_rate firing router_errors warning at 240 s, since 180 s, high confidence
  - error_rate recovered at 600 s, since 180 s
  widely:
  - error_rate firing router_errors warning at 240 s, since 160 s, high confidence
  - error_rate recovered at 600 s, since 160 s
gpu_fault/memory:
  exactly:
  - gpu_fault firing memory warning at 200 s, since 200 s, high confidence, drain_node is not safe
  - gpu_fault recovered at 560 s, since 200 s
  unevenly:
  - gpu_fault firing memory warning at 210.569 s, since 210.569 s, high confidence, drain_node is not safe
  - gpu_fault recovered at 585.553 s, since 210.569 s
  sparsely:
  - gpu_fault firing memory warning at 210 s, since 210 s, high confidence, drain_node is not safe
  - gpu_fault recovered at 570 s, since 210 s
  widely:
  - gpu_fault firing memory warning at 200 s, since 200 s, high confidence, drain_node is not safe
  - gpu_fault recovered at 560 s, since 200 s
kv_pressure/leak:
  exactly:
  - kv_pressure firing leak warning at 570 s, since 210 s, high confidence, limited by kv_cache, restart_pod is not safe
  - kv_pressure recovered at 1605 s, since 210 s
  unevenly:
  - kv_pressure firing leak warning at 570.177 s, since 210.432 s, high confidence, limited by kv_cache, restart_pod is not safe
  - kv_pressure recovered at 1620.313 s, since 210.432 s
  sparsely: []
  widely:
  - kv_pressure firing leak warning at 560 s, since 200 s, high confidence, limited by kv_cache, restart_pod is not safe
  - kv_pressure recovered at 1660 s, since 200 s
kv_pressure/preemptions:
  exactly:
  - kv_pressure firing preemptions warning at 260 s, since 200 s, high confidence, limited by kv_cache
  - kv_pressure recovered at 565 s, since 200 s
  unevenly:
  - kv_pressure firing preemptions warning at 270.601 s, since 210.569 s, high confidence, limited by kv_cache
  - kv_pressure recovered at 585.553 s, since 210.569 s
  sparsely: []
  widely:
  - kv_pressure firing preemptions warning at 260 s, since 200 s, high confidence, limited by kv_cache
  - kv_pressure recovered at 580 s, since 200 s
kv_transfer_failures/transfers:
  exactly:
  - kv_transfer_failures firing transfers warning at 240 s, since 180 s, high confidence
  - kv_transfer_failures recovered at 600 s, since 180 s
  unevenly:
  - kv_transfer_failures firing transfers warning at 240.34 s, since 180.34 s, high confidence
  - kv_transfer_failures recovered at 600.028 s, since 180.34 s
  sparsely:
  - kv_transfer_failures firing transfers warning at 240 s, since 180 s, high confidence
  - kv_transfer_failures recovered at 600 s, since 180 s
  widely:
  - kv_transfer_failures firing transfers warning at 240 s, since 160 s, high confidence
  - kv_transfer_failures recovered at 600 s, since 160 s
latency_regression/api_server:
  exactly:
  - latency_regression firing api_server warning at 960 s, since 870 s, high confidence
  - latency_regression recovered at 1380 s, since 870 s
  unevenly:
  - latency_regression firing api_server warning at 960.317 s, since 870.225 s, high confidence
  - latency_regression recovered at 1350.8 s, since 870.225 s
  sparsely:
  - latency_regression firing prefill warning at 960 s, since 870 s, high confidence
  - latency_regression recovered at 1350 s, since 870 s
  widely:
  - latency_regression firing api_server warning at 1000 s, since 880 s, high confidence
  - latency_regression recovered at 1360 s, since 880 s
latency_regression/decode:
  exactly:
  - latency_regression firing decode warning at 990 s, since 900 s, high confidence
  - latency_regression recovered at 1380 s, since 900 s
  unevenly:
  - latency_regression firing decode warning at 960.317 s, since 870.225 s, high confidence
  - latency_regression recovered at 1350.8 s, since 870.225 s
  sparsely:
  - latency_regression firing decode warning at 960 s, since 870 s, high confidence
  - latency_regression recovered at 1350 s, since 870 s
  widely:
  - latency_regression firing decode warning at 1000 s, since 880 s, high confidence
  - latency_regression recovered at 1360 s, since 880 s
latency_regression/prefill:
  exactly:
  - latency_regression firing prefill warning at 960 s, since 870 s, high confidence
  - latency_regression recovered at 1380 s, since 870 s
  unevenly:
  - latency_regression firing prefill warning at 960.317 s, since 870.225 s, high confidence
  - latency_regression recovered at 1350.8 s, since 870.225 s
  sparsely:
  - latency_regression firing prefill warning at 960 s, since 870 s, high confidence
  - latency_regression recovered at 1350 s, since 870 s
  widely:
  - latency_regression firing prefill warning at 1000 s, since 880 s, high confidence
  - latency_regression recovered at 1360 s, since 880 s
latency_regression/queue:
  exactly:
  - latency_regression firing queue warning at 990 s, since 900 s, high confidence, limited by concurrency_cap
  - latency_regression recovered at 1380 s, since 900 s
  unevenly:
  - latency_regression firing queue warning at 990.583 s, since 900.589 s, high confidence, limited by unknown
  - latency_regression updated queue warning at 1230.564 s, since 900.589 s, high confidence, limited by concurrency_cap
  - latency_regression recovered at 1350.117 s, since 900.589 s
  sparsely:
  - latency_regression firing queue warning at 960 s, since 870 s, high confidence, limited by concurrency_cap
  - latency_regression recovered at 1350 s, since 870 s
  widely:
  - latency_regression firing queue warning at 1000 s, since 880 s, high confidence, limited by concurrency_cap
  - latency_regression recovered at 1360 s, since 880 s
latency_regression/router:
  exactly:
  - latency_regression firing router warning at 990 s, since 900 s, high confidence
  - latency_regression recovered at 1380 s, since 900 s
  unevenly:
  - latency_regression firing router warning at 960.317 s, since 870.317 s, high confidence
  - latency_regression recovered at 1350.8 s, since 870.317 s
  sparsely:
  - latency_regression firing router warning at 960 s, since 870 s, high confidence
  - latency_regression recovered at 1350 s, since 870 s
  widely:
  - latency_regression firing router warning at 1000 s, since 880 s, high confidence
  - latency_regression recovered at 1360 s, since 880 s
objective_burn/first_token:
  exactly:
  - objective_burn firing first_token warning at 270 s, since 180 s, high confidence
  - objective_burn recovered at 570 s, since 180 s
  unevenly:
  - objective_burn firing first_token warning at 270.601 s, since 180.569 s, high confidence
  - objective_burn recovered at 600.028 s, since 180.569 s
  sparsely:
  - objective_burn firing first_token warning at 270 s, since 180 s, high confidence
  - objective_burn recovered at 570 s, since 180 s
  widely:
  - objective_burn firing first_token warning at 240 s, since 160 s, high confidence
  - objective_burn recovered at 560 s, since 160 s
output_anomaly/corrupted:
  exactly:
  - output_anomaly firing corrupted critical at 240 s, since 150 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 660 s, since 150 s
  unevenly:
  - output_anomaly firing corrupted critical at 240.34 s, since 150.782 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 660.017 s, since 150.782 s
  sparsely: []
  widely:
  - output_anomaly firing corrupted critical at 240 s, since 120 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 680 s, since 120 s
output_anomaly/empty_answers:
  exactly:
  - output_anomaly firing empty_answers critical at 270 s, since 180 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 600 s, since 180 s
  unevenly:
  - output_anomaly firing empty_answers critical at 270.112 s, since 180.552 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 600.865 s, since 180.552 s
  sparsely: []
  widely:
  - output_anomaly firing empty_answers critical at 320 s, since 160 s, high confidence, restart_pod is not safe
  - output_anomaly firing empty_answers critical at 320 s, since 160 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 600 s, since 160 s
  - output_anomaly recovered at 600 s, since 160 s
output_anomaly/runaway_length:
  exactly:
  - output_anomaly firing runaway_length critical at 270 s, since 180 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 600 s, since 180 s
  unevenly:
  - output_anomaly firing runaway_length critical at 270.112 s, since 180.552 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 600.865 s, since 180.552 s
  sparsely: []
  widely:
  - output_anomaly firing runaway_length critical at 320 s, since 160 s, high confidence, restart_pod is not safe
  - output_anomaly firing runaway_length critical at 320 s, since 160 s, high confidence, restart_pod is not safe
  - output_anomaly recovered at 600 s, since 160 s
  - output_anomaly recovered at 600 s, since 160 s
pods_pending/fragmentation:
  exactly:
  - pods_pending firing fragmentation warning at 2000 s, since 200 s, high confidence
  - pods_pending recovered at 2430 s, since 200 s
  unevenly:
  - pods_pending firing fragmentation warning at 2025.871 s, since 210.569 s, high confidence
  - pods_pending recovered at 2445.085 s, since 210.569 s
  sparsely:
  - pods_pending firing fragmentation warning at 2010 s, since 210 s, high confidence
  - pods_pending recovered at 2430 s, since 210 s
  widely:
  - pods_pending firing fragmentation warning at 2000 s, since 200 s, high confidence
  - pods_pending recovered at 2440 s, since 200 s
prefix_cache_drop/evictions:
  exactly:
  - prefix_cache_drop firing evictions info at 990 s, since 900 s, high confidence, limited by kv_cache
  - prefix_cache_drop recovered at 1380 s, since 900 s
  unevenly:
  - prefix_cache_drop firing evictions info at 960.317 s, since 870.225 s, high confidence, limited by kv_cache
  - prefix_cache_drop recovered at 1350.8 s, since 870.225 s
  sparsely:
  - prefix_cache_drop firing fewer_shared_prefixes info at 960 s, since 870 s, high confidence
  - prefix_cache_drop recovered at 1350 s, since 870 s
  widely:
  - prefix_cache_drop firing evictions info at 1000 s, since 880 s, high confidence, limited by kv_cache
  - prefix_cache_drop recovered at 1360 s, since 880 s
prefix_cache_drop/fewer_shared_prefixes:
  exactly:
  - prefix_cache_drop firing fewer_shared_prefixes info at 990 s, since 900 s, high confidence
  - prefix_cache_drop recovered at 1380 s, since 900 s
  unevenly:
  - prefix_cache_drop firing fewer_shared_prefixes info at 960.317 s, since 870.225 s, high confidence
  - prefix_cache_drop recovered at 1350.8 s, since 870.225 s
  sparsely:
  - prefix_cache_drop firing fewer_shared_prefixes info at 960 s, since 870 s, high confidence
  - prefix_cache_drop recovered at 1350 s, since 870 s
  widely:
  - prefix_cache_drop firing fewer_shared_prefixes info at 1000 s, since 880 s, high confidence
  - prefix_cache_drop recovered at 1360 s, since 880 s
queue_delay/deferred:
  exactly:
  - queue_delay firing deferred warning at 360 s, since 210 s, high confidence, limited by deferred
  - queue_delay recovered at 1080 s, since 210 s
  unevenly:
  - queue_delay firing deferred warning at 360.177 s, since 210.569 s, high confidence, limited by deferred
  - queue_delay recovered at 1050.128 s, since 210.569 s
  sparsely: []
  widely:
  - queue_delay firing deferred warning at 360 s, since 200 s, high confidence, limited by deferred
  - queue_delay recovered at 1080 s, since 200 s
queue_delay/standing_queue:
  exactly:
  - queue_delay firing standing_queue warning at 360 s, since 210 s, high confidence, limited by concurrency_cap
  - queue_delay recovered at 780 s, since 210 s
  unevenly:
  - queue_delay firing standing_queue warning at 360.03 s, since 210.569 s, high confidence, limited by unknown
  - queue_delay updated standing_queue warning at 540.185 s, since 210.569 s, high confidence, limited by concurrency_cap
  - queue_delay recovered at 750.225 s, since 210.569 s
  sparsely: []
  widely:
  - queue_delay firing standing_queue warning at 360 s, since 200 s, high confidence, limited by concurrency_cap
  - queue_delay recovered at 760 s, since 200 s
queue_growth/capacity:
  exactly:
  - queue_growth firing capacity warning at 250 s, since 205 s, high confidence, limited by capacity, add_replicas is not safe
  - queue_growth recovered at 535 s, since 205 s
  unevenly:
  - queue_growth firing kv_cache warning at 255.686 s, since 210.569 s, high confidence, limited by kv_cache
  - queue_growth recovered at 555.817 s, since 210.569 s
  sparsely:
  - queue_growth firing concurrency_cap warning at 255 s, since 210 s, high confidence, limited by concurrency_cap
  - queue_growth recovered at 555 s, since 210 s
  widely:
  - queue_growth firing capacity warning at 280 s, since 220 s, high confidence, limited by capacity, add_replicas is not safe
  - queue_growth recovered at 540 s, since 220 s
queue_growth/concurrency_cap:
  exactly:
  - queue_growth firing concurrency_cap warning at 250 s, since 205 s, high confidence, limited by concurrency_cap
  - queue_growth recovered at 535 s, since 205 s
  unevenly:
  - queue_growth firing concurrency_cap warning at 255.686 s, since 210.569 s, high confidence, limited by concurrency_cap
  - queue_growth recovered at 555.817 s, since 210.569 s
  sparsely:
  - queue_growth firing concurrency_cap warning at 255 s, since 210 s, high confidence, limited by concurrency_cap
  - queue_growth recovered at 555 s, since 210 s
  widely:
  - queue_growth firing concurrency_cap warning at 280 s, since 220 s, high confidence, limited by concurrency_cap
  - queue_growth recovered at 540 s, since 220 s
queue_growth/deferred:
  exactly:
  - queue_growth firing deferred warning at 250 s, since 205 s, high confidence, limited by deferred
  - queue_growth updated deferred critical at 345 s, since 205 s, high confidence, limited by deferred
  - queue_growth recovered at 535 s, since 205 s
  unevenly:
  - queue_growth firing deferred warning at 270.512 s, since 210.569 s, high confidence, limited by deferred
  - queue_growth updated deferred critical at 345.816 s, since 210.569 s, high confidence, limited by deferred
  - queue_growth recovered at 555.877 s, since 210.569 s
  sparsely:
  - queue_growth firing unknown warning at 255 s, since 210 s, low confidence, limited by unknown
  - queue_growth recovered at 555 s, since 210 s
  widely:
  - queue_growth firing deferred warning at 280 s, since 220 s, high confidence, limited by deferred
  - queue_growth updated deferred critical at 360 s, since 220 s, high confidence, limited by deferred
  - queue_growth recovered at 540 s, since 220 s
queue_growth/kv_cache:
  exactly:
  - queue_growth firing kv_cache warning at 250 s, since 205 s, high confidence, limited by kv_cache
  - queue_growth recovered at 535 s, since 205 s
  unevenly:
  - queue_growth firing kv_cache warning at 255.686 s, since 210.569 s, high confidence, limited by kv_cache
  - queue_growth recovered at 555.817 s, since 210.569 s
  sparsely:
  - queue_growth firing unknown warning at 255 s, since 210 s, low confidence, limited by unknown
  - queue_growth recovered at 555 s, since 210 s
  widely:
  - queue_growth firing kv_cache warning at 280 s, since 220 s, high confidence, limited by kv_cache
  - queue_growth recovered at 540 s, since 220 s
queue_growth/prefill:
  exactly:
  - queue_growth firing prefill warning at 250 s, since 205 s, high confidence, limited by prefill
  - queue_growth recovered at 535 s, since 205 s
  unevenly:
  - queue_growth firing prefill warning at 270.512 s, since 210.569 s, high confidence, limited by prefill
  - queue_growth recovered at 555.877 s, since 210.569 s
  sparsely:
  - queue_growth firing prefill warning at 255 s, since 210 s, high confidence, limited by prefill
  - queue_growth recovered at 555 s, since 210 s
  widely:
  - queue_growth firing prefill warning at 280 s, since 220 s, high confidence, limited by prefill
  - queue_growth recovered at 540 s, since 220 s
queue_growth/unknown:
  exactly:
  - queue_growth firing unknown warning at 250 s, since 205 s, low confidence, limited by unknown
  - queue_growth updated unknown critical at 395 s, since 205 s, low confidence, limited by unknown
  - queue_growth recovered at 535 s, since 205 s
  unevenly:
  - queue_growth firing unknown warning at 270.512 s, since 210.569 s, low confidence, limited by unknown
  - queue_growth updated unknown critical at 405.11 s, since 210.569 s, low confidence, limited by unknown
  - queue_growth recovered at 555.877 s, since 210.569 s
  sparsely:
  - queue_growth firing unknown warning at 255 s, since 210 s, low confidence, limited by unknown
  - queue_growth recovered at 555 s, since 210 s
  widely:
  - queue_growth firing unknown warning at 280 s, since 220 s, low confidence, limited by unknown
  - queue_growth updated unknown critical at 400 s, since 220 s, low confidence, limited by unknown
  - queue_growth recovered at 540 s, since 220 s
replica_flapping/size_changes:
  exactly:
  - replica_flapping firing size_changes info at 1470 s, since 265 s, high confidence
  - replica_flapping recovered at 8190 s, since 265 s
  unevenly:
  - replica_flapping firing size_changes info at 1470.176 s, since 270.352 s, high confidence
  - replica_flapping recovered at 8220.75 s, since 270.352 s
  sparsely:
  - replica_flapping firing size_changes info at 1470 s, since 270 s, high confidence
  - replica_flapping recovered at 8220 s, since 270 s
  widely:
  - replica_flapping firing size_changes info at 1480 s, since 280 s, high confidence
  - replica_flapping recovered at 8240 s, since 280 s
replica_imbalance/long_contexts:
  exactly:
  - replica_imbalance firing long_contexts warning at 250 s, since 195 s, low confidence
  - replica_imbalance recovered at 555 s, since 195 s
  unevenly:
  - replica_imbalance firing long_contexts warning at 270.623 s, since 210.352 s, low confidence
  - replica_imbalance recovered at 570.355 s, since 210.352 s
  sparsely: []
  widely:
  - replica_imbalance firing long_contexts warning at 240 s, since 195 s, low confidence
  - replica_imbalance recovered at 580 s, since 195 s
replica_imbalance/slow_replica:
  exactly:
  - replica_imbalance firing slow_replica warning at 240 s, since 185 s, low confidence
  - replica_imbalance recovered at 560 s, since 185 s
  unevenly:
  - replica_imbalance firing slow_replica warning at 255.689 s, since 195.65 s, low confidence
  - replica_imbalance recovered at 570.012 s, since 195.65 s
  sparsely:
  - replica_imbalance firing slow_replica warning at 255 s, since 195 s, low confidence
  - replica_imbalance recovered at 570 s, since 195 s
  widely:
  - replica_imbalance firing slow_replica warning at 240 s, since 195 s, low confidence
  - replica_imbalance updated uneven_routing warning at 520 s, since 195 s, low confidence
  - replica_imbalance recovered at 580 s, since 195 s
replica_imbalance/starved_replica:
  exactly:
  - replica_imbalance firing starved_replica warning at 240 s, since 185 s, low confidence
  - replica_imbalance recovered at 550 s, since 185 s
  unevenly:
  - replica_imbalance firing starved_replica warning at 270.072 s, since 210.563 s, low confidence
  - replica_imbalance recovered at 570.886 s, since 210.563 s
  sparsely:
  - replica_imbalance firing starved_replica warning at 255 s, since 195 s, low confidence
  - replica_imbalance recovered at 555 s, since 195 s
  widely:
  - replica_imbalance firing starved_replica warning at 240 s, since 195 s, low confidence
  - replica_imbalance recovered at 560 s, since 195 s
replica_imbalance/uneven_routing:
  exactly:
  - replica_imbalance firing uneven_routing warning at 240 s, since 185 s, low confidence
  - replica_imbalance recovered at 555 s, since 185 s
  unevenly:
  - replica_imbalance firing uneven_routing warning at 255.689 s, since 195.65 s, low confidence
  - replica_imbalance recovered at 570.012 s, since 195.65 s
  sparsely:
  - replica_imbalance firing unknown warning at 315 s, since 255 s, low confidence
  - replica_imbalance recovered at 555 s, since 255 s
  widely:
  - replica_imbalance firing uneven_routing warning at 240 s, since 195 s, low confidence
  - replica_imbalance recovered at 560 s, since 195 s
replica_outlier/first_token:
  exactly:
  - replica_outlier firing first_token warning at 270 s, since 180 s, high confidence
  - replica_outlier recovered at 570 s, since 180 s
  unevenly:
  - replica_outlier firing first_token warning at 270.112 s, since 180.552 s, high confidence
  - replica_outlier recovered at 570.012 s, since 180.552 s
  sparsely:
  - replica_outlier firing first_token warning at 270 s, since 180 s, high confidence
  - replica_outlier recovered at 570 s, since 180 s
  widely:
  - replica_outlier firing first_token warning at 320 s, since 160 s, high confidence
  - replica_outlier firing first_token warning at 320 s, since 160 s, high confidence
  - replica_outlier recovered at 560 s, since 160 s
  - replica_outlier recovered at 560 s, since 160 s
replica_outlier/prefix_hit_rate:
  exactly:
  - replica_outlier firing prefix_hit_rate warning at 990 s, since 900 s, high confidence
  - replica_outlier recovered at 1380 s, since 900 s
  unevenly:
  - replica_outlier firing prefix_hit_rate warning at 960.092 s, since 870.512 s, high confidence
  - replica_outlier recovered at 1350.194 s, since 870.512 s
  sparsely:
  - replica_outlier firing prefix_hit_rate warning at 960 s, since 870 s, high confidence
  - replica_outlier recovered at 1350 s, since 870 s
  widely:
  - replica_outlier firing prefix_hit_rate warning at 1040 s, since 880 s, high confidence
  - replica_outlier firing prefix_hit_rate warning at 1040 s, since 880 s, high confidence
  - replica_outlier recovered at 1360 s, since 880 s
  - replica_outlier recovered at 1360 s, since 880 s
replica_outlier/token_gap:
  exactly:
  - replica_outlier firing token_gap warning at 270 s, since 180 s, high confidence
  - replica_outlier recovered at 570 s, since 180 s
  unevenly:
  - replica_outlier firing token_gap warning at 270.112 s, since 180.552 s, high confidence
  - replica_outlier recovered at 570.012 s, since 180.552 s
  sparsely:
  - replica_outlier firing token_gap warning at 270 s, since 180 s, high confidence
  - replica_outlier recovered at 570 s, since 180 s
  widely:
  - replica_outlier firing token_gap warning at 320 s, since 160 s, high confidence
  - replica_outlier firing token_gap warning at 320 s, since 160 s, high confidence
  - replica_outlier recovered at 560 s, since 160 s
  - replica_outlier recovered at 560 s, since 160 s
restart_loop/repeated_restarts:
  exactly:
  - restart_loop firing repeated_restarts warning at 480 s, since 200 s, high confidence
  - restart_loop restarted at 4110 s, since 200 s
  unevenly:
  - restart_loop firing repeated_restarts warning at 480.275 s, since 210.569 s, high confidence
  - restart_loop restarted at 4140.276 s, since 210.569 s
  sparsely:
  - restart_loop firing repeated_restarts warning at 480 s, since 210 s, high confidence
  - restart_loop restarted at 4110 s, since 210 s
  widely:
  - restart_loop firing repeated_restarts warning at 480 s, since 200 s, high confidence
  - restart_loop restarted at 4120 s, since 200 s
rollout_regression/capacity:
  exactly:
  - rollout_regression firing capacity warning at 540 s, since 390 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 930 s, since 390 s
  unevenly:
  - rollout_regression firing capacity warning at 570.225 s, since 420.017 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 930.105 s, since 420.017 s
  sparsely:
  - rollout_regression firing capacity warning at 570 s, since 420 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 930 s, since 420 s
  widely:
  - rollout_regression firing capacity warning at 640 s, since 440 s, high confidence, roll_back is not safe
  - rollout_regression recovered at 960 s, since 440 s
rollout_regression/draft_acceptance:
  exactly:
  - rollout_regression firing draft_acceptance warning at 540 s, since 390 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140 s, since 390 s
  unevenly:
  - rollout_regression firing draft_acceptance warning at 570.225 s, since 420.017 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1110.022 s, since 420.017 s
  sparsely:
  - rollout_regression firing draft_acceptance warning at 570 s, since 420 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1110 s, since 420 s
  widely:
  - rollout_regression firing draft_acceptance warning at 640 s, since 440 s, high confidence, roll_back is not safe
  - rollout_regression recovered at 1200 s, since 440 s
rollout_regression/errors:
  exactly:
  - rollout_regression firing errors warning at 540 s, since 390 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140 s, since 390 s
  unevenly:
  - rollout_regression firing errors warning at 570.225 s, since 420.017 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140.681 s, since 420.017 s
  sparsely:
  - error_rate firing engine_errors critical at 300 s, since 240 s, high confidence
  - error_rate recovered at 1110 s, since 240 s
  widely:
  - rollout_regression firing errors warning at 640 s, since 440 s, high confidence, roll_back is not safe
  - rollout_regression recovered at 1240 s, since 440 s
rollout_regression/first_token:
  exactly:
  - rollout_regression firing first_token warning at 540 s, since 390 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140 s, since 390 s
  unevenly:
  - rollout_regression firing first_token warning at 570.225 s, since 420.017 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140.681 s, since 420.017 s
  sparsely:
  - rollout_regression firing first_token warning at 570 s, since 420 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140 s, since 420 s
  widely:
  - rollout_regression firing first_token warning at 640 s, since 440 s, high confidence, roll_back is not safe
  - rollout_regression recovered at 1200 s, since 440 s
rollout_regression/output:
  exactly:
  - rollout_regression firing output warning at 540 s, since 390 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1110 s, since 390 s
  unevenly:
  - rollout_regression firing output warning at 570.225 s, since 420.017 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1110.022 s, since 420.017 s
  sparsely: []
  widely:
  - rollout_regression firing output warning at 640 s, since 440 s, high confidence, roll_back is not safe
  - rollout_regression recovered at 1200 s, since 440 s
rollout_regression/token_gap:
  exactly:
  - rollout_regression firing token_gap warning at 540 s, since 390 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1170 s, since 390 s
  unevenly:
  - rollout_regression firing token_gap warning at 570.225 s, since 420.017 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140.681 s, since 420.017 s
  sparsely:
  - rollout_regression firing token_gap warning at 570 s, since 420 s, medium confidence, roll_back is not safe
  - rollout_regression recovered at 1140 s, since 420 s
  widely:
  - rollout_regression firing token_gap warning at 640 s, since 440 s, high confidence, roll_back is not safe
  - rollout_regression recovered at 1240 s, since 440 s
router_saturation/evicting:
  exactly:
  - router_saturation firing evicting warning at 240 s, since 180 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 180 s
  unevenly:
  - router_saturation firing evicting warning at 240.34 s, since 180.34 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600.028 s, since 180.34 s
  sparsely:
  - router_saturation firing evicting warning at 240 s, since 180 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 180 s
  widely:
  - router_saturation firing evicting warning at 240 s, since 160 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 160 s
router_saturation/queueing:
  exactly:
  - router_saturation firing queueing warning at 240 s, since 180 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 180 s
  unevenly:
  - router_saturation firing queueing warning at 240.34 s, since 180.34 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600.028 s, since 180.34 s
  sparsely:
  - router_saturation firing queueing warning at 240 s, since 180 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 180 s
  widely:
  - router_saturation firing queueing warning at 240 s, since 160 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 160 s
router_saturation/rejecting:
  exactly:
  - router_saturation firing rejecting warning at 240 s, since 180 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 180 s
  unevenly:
  - router_saturation firing rejecting warning at 240.34 s, since 180.34 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600.028 s, since 180.34 s
  sparsely:
  - router_saturation firing rejecting warning at 240 s, since 180 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 180 s
  widely:
  - router_saturation firing rejecting warning at 240 s, since 160 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 160 s
router_saturation/saturated:
  exactly:
  - router_saturation firing saturated warning at 270 s, since 210 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 570 s, since 210 s
  unevenly:
  - router_saturation firing saturated warning at 270.601 s, since 210.601 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 570.424 s, since 210.601 s
  sparsely:
  - router_saturation firing saturated warning at 270 s, since 210 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 570 s, since 210 s
  widely:
  - router_saturation firing saturated warning at 280 s, since 200 s, high confidence, limited by unknown, add_replicas is not safe
  - router_saturation recovered at 600 s, since 200 s
router_view_mismatch/stale_view:
  exactly:
  - router_view_mismatch firing stale_view warning at 245 s, since 200 s, high confidence
  - router_view_mismatch recovered at 560 s, since 200 s
  unevenly:
  - router_view_mismatch firing stale_view warning at 255.686 s, since 210.569 s, high confidence
  - router_view_mismatch recovered at 585.553 s, since 210.569 s
  sparsely:
  - router_view_mismatch firing stale_view warning at 255 s, since 210 s, high confidence
  - router_view_mismatch recovered at 570 s, since 210 s
  widely:
  - router_view_mismatch firing stale_view warning at 240 s, since 200 s, high confidence
  - router_view_mismatch recovered at 560 s, since 200 s
saturation_forecast/kv_cache:
  exactly:
  - saturation_forecast firing kv_cache warning at 750 s, since 330 s, medium confidence, add_replicas is not safe
  - saturation_forecast recovered at 1050 s, since 330 s
  unevenly:
  - saturation_forecast firing kv_cache warning at 810.442 s, since 300.442 s, medium confidence, add_replicas is not safe
  - saturation_forecast recovered at 1050.69 s, since 300.442 s
  sparsely: []
  widely:
  - saturation_forecast firing kv_cache warning at 760 s, since 280 s, medium confidence, add_replicas is not safe
  - saturation_forecast recovered at 1080 s, since 280 s
speculation_drop/below_baseline:
  exactly:
  - speculation_drop firing below_baseline warning at 990 s, since 900 s, high confidence
  - speculation_drop recovered at 1380 s, since 900 s
  unevenly:
  - speculation_drop firing below_baseline warning at 960.317 s, since 870.317 s, high confidence
  - speculation_drop recovered at 1350.8 s, since 870.317 s
  sparsely:
  - speculation_drop firing below_baseline warning at 960 s, since 870 s, high confidence
  - speculation_drop recovered at 1350 s, since 870 s
  widely:
  - speculation_drop firing below_baseline warning at 1000 s, since 880 s, high confidence
  - speculation_drop recovered at 1360 s, since 880 s
speculation_drop/below_peers:
  exactly:
  - speculation_drop firing below_peers warning at 270 s, since 180 s, high confidence
  - speculation_drop recovered at 570 s, since 180 s
  unevenly:
  - speculation_drop firing below_peers warning at 270.623 s, since 180.623 s, high confidence
  - speculation_drop recovered at 570.355 s, since 180.623 s
  sparsely:
  - speculation_drop firing below_peers warning at 270 s, since 180 s, high confidence
  - speculation_drop recovered at 570 s, since 180 s
  widely:
  - speculation_drop firing below_peers warning at 280 s, since 160 s, high confidence
  - speculation_drop firing below_peers warning at 280 s, since 160 s, high confidence
  - speculation_drop recovered at 560 s, since 160 s
  - speculation_drop recovered at 560 s, since 160 s
target_down/refused:
  exactly:
  - target_down firing refused warning at 225 s, since 200 s, high confidence
  - target_down recovered at 515 s, since 200 s
  unevenly:
  - target_down firing refused warning at 240.172 s, since 210.75 s, high confidence
  - target_down recovered at 525.261 s, since 210.75 s
  sparsely:
  - target_down firing refused warning at 225 s, since 210 s, high confidence
  - target_down recovered at 525 s, since 210 s
  widely:
  - target_down firing refused warning at 220 s, since 200 s, high confidence
  - target_down firing refused warning at 220 s, since 200 s, high confidence
  - target_down recovered at 520 s, since 200 s
  - target_down recovered at 520 s, since 200 s
telemetry_gap/no_engine_series:
  exactly:
  - telemetry_gap firing no_engine_series warning at 255 s, since 200 s, high confidence
  - telemetry_gap recovered at 510 s, since 200 s
  unevenly:
  - telemetry_gap firing no_engine_series warning at 270.644 s, since 210.569 s, high confidence
  - telemetry_gap recovered at 525.517 s, since 210.569 s
  sparsely:
  - telemetry_gap firing no_engine_series warning at 255 s, since 210 s, high confidence
  - telemetry_gap recovered at 525 s, since 210 s
  widely:
  - telemetry_gap firing no_engine_series warning at 240 s, since 200 s, high confidence
  - telemetry_gap recovered at 520 s, since 200 s
telemetry_gap/unscraped_ranks:
  exactly:
  - telemetry_gap firing unscraped_ranks warning at 260 s, since 200 s, high confidence
  - telemetry_gap recovered at 510 s, since 200 s
  unevenly:
  - telemetry_gap firing unscraped_ranks warning at 270.601 s, since 210.569 s, high confidence
  - telemetry_gap recovered at 525.057 s, since 210.569 s
  sparsely:
  - telemetry_gap firing unscraped_ranks warning at 270 s, since 210 s, high confidence
  - telemetry_gap recovered at 525 s, since 210 s
  widely:
  - telemetry_gap firing unscraped_ranks warning at 260 s, since 200 s, high confidence
  - telemetry_gap recovered at 520 s, since 200 s
throughput_collapse/slow_steps:
  exactly:
  - throughput_collapse firing slow_steps warning at 270 s, since 210 s, high confidence
  - throughput_collapse updated slow_steps critical at 360 s, since 210 s, high confidence
  - throughput_collapse recovered at 540 s, since 210 s
  unevenly:
  - throughput_collapse firing slow_steps warning at 270.601 s, since 210.569 s, high confidence
  - throughput_collapse updated slow_steps critical at 360.679 s, since 210.569 s, high confidence
  - throughput_collapse recovered at 540.583 s, since 210.569 s
  sparsely:
  - throughput_collapse firing slow_steps warning at 270 s, since 210 s, high confidence
  - throughput_collapse updated slow_steps critical at 360 s, since 210 s, high confidence
  - throughput_collapse recovered at 540 s, since 210 s
  widely:
  - throughput_collapse firing slow_steps warning at 280 s, since 200 s, high confidence
  - throughput_collapse updated slow_steps critical at 360 s, since 200 s, high confidence
  - throughput_collapse recovered at 560 s, since 200 s
traffic_drop/requests:
  exactly:
  - traffic_drop firing requests warning at 990 s, since 900 s, high confidence
  - traffic_drop recovered at 1350 s, since 900 s
  unevenly:
  - traffic_drop firing requests warning at 990.317 s, since 900.317 s, high confidence
  - traffic_drop recovered at 1350.857 s, since 900.317 s
  sparsely:
  - traffic_drop firing requests warning at 990 s, since 900 s, high confidence
  - traffic_drop recovered at 1350 s, since 900 s
  widely:
  - traffic_drop firing requests warning at 1000 s, since 880 s, high confidence
  - traffic_drop recovered at 1400 s, since 880 s
