"""Simulated models and reviewers against the real engine, on a virtual clock."""
