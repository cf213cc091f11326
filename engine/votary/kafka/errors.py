"""What goes wrong with a cluster, split by whether trying again can help."""

from votary.errors import InputError, VotaryError


class ClusterError(VotaryError):
    """Kafka did not do what was asked. The message names the cause."""


class Unavailable(ClusterError):
    """The cluster is down or slow; the same call may work later."""


class Misconfigured(ClusterError):
    """Settings, credentials, ACLs or topics are wrong, and a person must change them."""


class RecordTooLarge(InputError):
    """A record is over the size limit, and nothing was sent."""


class InputLost(ClusterError):
    """Retention removed records before they were read."""


class Fenced(ClusterError):
    """A newer process took over this one's transactional id."""
