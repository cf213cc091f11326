"""Fits curves, weights and thresholds to labels, and watches for drift. No I/O and no clock.

`learner` is the entry, `domain` holds one domain's state, and `refit` shows the order of a fit.
"""
