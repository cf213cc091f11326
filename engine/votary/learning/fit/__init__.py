"""From labelled cases to curves and weights. `refit.py` shows the order of a fit."""
