"""The facts that rules, the status and the actions share. Each is worked out at most once a round."""
