"""Clients for a running deployment: ask, vote, give verdicts and subscribe."""

from votary.client.client import Client
from votary.client.sync import SyncClient
from votary.client.transport import RefusedError, UnreachableError

__all__ = ["Client", "RefusedError", "SyncClient", "UnreachableError"]
