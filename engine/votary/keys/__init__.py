"""Signing and roles. Like the fold, which checks them, it has no I/O, clock or randomness."""
