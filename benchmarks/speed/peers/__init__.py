"""The same job in other engines. None of them imports Votary."""
