"""Feeds the broker, runs the schedules, recovers from crashes and serves metrics."""
