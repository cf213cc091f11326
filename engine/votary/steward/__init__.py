"""Joins the ledger to the learner. `steward.py` is the place to start reading."""
