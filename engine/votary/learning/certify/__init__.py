"""From held-out scores to a threshold, and to the intervals that outcomes carry."""
