"""`votary serve --kafka --database`: any number of replicas on one PostgreSQL ledger.

Who does what is agreed by heartbeats, and may for a moment be in dispute. Safety does not rest on
it: each transaction checks, under its locks, that its positions or its term are still the latest.
"""
