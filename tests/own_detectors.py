"""Detectors as a user would write them. The module imports nothing of inferwatch, so that it can be packaged."""


class Hog:
    def __init__(self, limit=5, key="running"):
        self.limit, self.key = limit, key

    def judge(self, time, pods):
        known = {pod: values[self.key] for pod, values in pods.items() if self.key in values}
        return {pod: f"{pod} has {value:g}" if value > self.limit else None for pod, value in known.items()}


class AboveFirst:
    """It takes each pod's first value for normal, so a lasting fault seems to end if its state is lost."""

    def __init__(self, factor=2):
        self.factor, self.first = factor, {}

    def judge(self, time, pods):
        return {
            pod: f"{pod} runs more than at first"
            if values["running"] > self.factor * self.first.setdefault(pod, values["running"])
            else None
            for pod, values in pods.items()
        }


class CheckpointedAboveFirst(AboveFirst):
    def get_state(self):
        return self.first

    def set_state(self, state):
        self.first = state


class Scripted:
    """Its options are the bodies of its methods."""

    def __init__(self, judge=lambda pods: {}, create=list, get_state=list, set_state=list):
        create()
        self._judge, self._get_state, self._set_state = judge, get_state, set_state

    def judge(self, time, pods):
        return self._judge(pods)

    def get_state(self):
        return self._get_state()

    def set_state(self, state):
        self._set_state(state)
