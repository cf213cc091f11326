"""The pure core: no I/O, clock or randomness. `fold.py` is the place to start reading."""
