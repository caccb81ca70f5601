from collections import deque
from statistics import median

from river import anomaly


class SlowTokens:
    """Finds a pod whose inter-token latency (ITL) is far above what is usual in its group."""

    def __init__(self, factor=1.5):
        self.factor, self.last, self.usual = factor, {}, deque(maxlen=500)
        self.model = anomaly.GaussianScorer(window_size=500, grace_period=100)

    def judge(self, time, pods):
        before, self.last, verdicts = self.last, pods, {}
        for pod in (name for name in pods if name in before):
            keys = "token_gap_seconds_sum", "token_gap_seconds_count"
            seconds, tokens = (pods[pod].get(key, 0) - before[pod].get(key, 0) for key in keys)
            if tokens > 0:  # A pod that is idle or has restarted cannot be evaluated.
                itl = seconds / tokens
                is_bad = self.model.score_one(None, itl) > 0.999 and itl > self.factor * median(self.usual)
                verdicts[pod] = f"{pod} has an unusual inter-token latency of {itl:.3f} s" if is_bad else None
                if not is_bad:
                    self.model.learn_one(None, itl)
                    self.usual.append(itl)
        return verdicts if len(self.usual) >= 100 else {}


class CheckpointedSlowTokens(SlowTokens):
    def get_state(self):
        return list(self.usual)

    def set_state(self, state):
        self.usual.extend(state)
        for itl in self.usual:
            self.model.learn_one(None, itl)
