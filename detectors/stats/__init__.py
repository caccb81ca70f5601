"""Statistics that know nothing of faults: noise, trends, the departure test and the baselines."""
