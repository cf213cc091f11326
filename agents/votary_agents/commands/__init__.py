"""The commands that run a swarm file."""
