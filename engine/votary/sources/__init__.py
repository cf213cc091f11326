"""Checks that claims kept their status and source on their way through other programs."""
