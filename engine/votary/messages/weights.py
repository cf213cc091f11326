"""One version of all that the fold needs to judge a domain's cases."""

from votary.messages.base import Count, Id, Message, Name, Part, Probability
from votary.messages.calibration import Calibration
from votary.messages.policy import Policy


class ModelWeights(Part, frozen=True, kw_only=True, omit_defaults=True):
    """A vote adds `slope × (logit(p) + log(K − 1)) + offset` to its answer's score.

    With fixed options, a vote for option i also adds `confusion[i][j]` to each option j.
    """

    slope: float
    offset: float
    confusion: tuple[tuple[float, ...], ...] = ()


class Band(Part, frozen=True):
    """How often labelled cases that scored `score` or more, up to the next band, were right."""

    score: Probability
    low: Probability
    high: Probability


class Fit(Part, frozen=True, kw_only=True):
    """Weights fitted together, for cases in which the regular models in `absent` gave no weight.

    `priors` has a score for each of the domain's options. `none_score` is the score of "none of
    these", for open answers. A null `threshold` means that nothing is certified.
    """

    absent: tuple[Name, ...] = ()
    models: dict[Name, ModelWeights]
    priors: tuple[float, ...] = ()
    none_score: float | None = None
    threshold: Probability | None = None
    bands: tuple[Band, ...] = ()


class Weights(Message, frozen=True, kw_only=True, tag="weights"):
    """A policy with the curves, weights and thresholds that were fitted for it.

    `options` are the normalised answers that have class terms. `regulars` are the models that
    nearly always answer, and `fits[0]` is for cases in which they all did. `includes` lists the
    ids of the latest policy changes and histories that this version takes into account.
    """

    domain: Name
    version: Count
    policy: Policy
    policy_version: Count = 0
    calibrations: tuple[Calibration, ...] = ()
    options: tuple[str, ...] = ()
    regulars: tuple[Name, ...] = ()
    fits: tuple[Fit, ...] = ()
    suspended: bool = False
    labels: Count = 0
    labels_needed: Count = 0
    audit_rate: Probability = 0.1
    audit_salt: str = ""
    includes: tuple[Id, ...] = ()

    def __post_init__(self) -> None:
        size = len(self.options)
        for fit in self.fits:
            tables = [model.confusion for model in fit.models.values() if model.confusion]
            if len(fit.priors) != size or any(
                len(table) != size or any(len(row) != size for row in table) for table in tables
            ):
                raise ValueError(f"priors and confusion terms must cover the {size} options")
