"""Connections, topics, readers and producers, and two programs on them: `worker` and `host`."""
