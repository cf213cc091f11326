"""Why a worker stops for good. After any other error it starts again."""

from votary.errors import VotaryError


class CannotResume(VotaryError):
    """Stored state is of no use to this worker, and a restart would find the same."""


class StateLost(CannotResume):
    """Something that a partition needs is gone, so going on is an operator's decision."""

    def __init__(self, partition: int, what: str) -> None:
        super().__init__(
            f"partition {partition}: {what}. To go on with what is left, start a worker once with "
            "--accept-loss, then restart `votary serve` so that it sends the weights again"
        )
