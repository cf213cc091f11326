"""A live swarm of simulated models that triages support tickets, to show the console."""
