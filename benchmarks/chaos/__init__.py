"""Workers and their broker under faults and load, checked against named invariants."""
