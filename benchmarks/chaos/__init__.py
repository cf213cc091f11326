"""Workers, the learner and their brokers under faults and load, checked against invariants."""
