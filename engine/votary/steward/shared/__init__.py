"""The steward's work, divided among replicas that share one ledger.

Each replica has a `Clerk` for its partitions, and one is also the `Lead`. Clerks write to the lead
by mail, and it writes to everybody on the bulletin. Both are tables, so that what is said commits
with its cause.
"""
