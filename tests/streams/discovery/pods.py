"""Pods as the API gives them, and as a kubelet would report them."""

RUNNING = {"running": {}}


def manifest(name, port=8000, labels=None, node="gpu-1", args=()):
    container = {"name": "vllm", "image": "vllm", "ports": [{"name": "modelserver", "containerPort": port}]}
    container |= {"args": list(args)} if args else {}
    labels = {"app": "vllm", "llm-d.ai/model": "chat-label", "llm-d.ai/role": "decode"} if labels is None else labels
    return {"metadata": {"name": name, "labels": labels}, "spec": {"nodeName": node, "containers": [container]}}


def status(ready=True, restarts=0, state=RUNNING, address="127.0.0.1", last_exit=None):
    container = {"name": "vllm", "image": "vllm", "imageID": "", "ready": ready, "restartCount": restarts}
    last = {"terminated": {"exitCode": 137, "reason": last_exit}} if last_exit else {}
    return {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [{"type": "Ready", "status": str(ready)}],
        "containerStatuses": [container | {"state": state, "lastState": last}],
    }


def crashing(restarts):
    return status(False, restarts, {"waiting": {"reason": "CrashLoopBackOff"}}, last_exit="OOMKilled")
