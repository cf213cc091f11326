"""Tools for developing Votary; no part of the package."""
