"""Capacity, objectives and rollouts."""
