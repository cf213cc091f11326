"""Fits curves, weights and thresholds to labels, and watches for drift. No I/O and no clock.

`learner` is the entry, and `domain` holds one domain's state. The methods are in `fit`, `certify`
and `drift`.
"""
