"""Errors that the user can put right. The command line prints them without a traceback."""


class VotaryError(Exception):
    """Something that Votary refuses or cannot do. The text names the cause and the place."""


class InputError(VotaryError, ValueError):
    """A file, setting or argument that cannot be used as it is."""


class UnavailableError(VotaryError):
    """The deployment cannot take records now. Sending them again later is safe."""
