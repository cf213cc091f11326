"""Runs a panel over a file of questions, with no deployment."""
