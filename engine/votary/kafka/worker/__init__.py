"""The stream processor: Faust fetches and rebalances, and each partition commits for itself."""
