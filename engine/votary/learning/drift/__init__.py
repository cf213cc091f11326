"""Tests for sudden change. `monitor.py` runs them."""
