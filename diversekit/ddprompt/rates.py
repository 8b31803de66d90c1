"""Each trigger's accuracy in each cluster, from outcomes with gaps in them.

`outcomes` is a table for each cluster, questions by triggers: 1 right, 0 wrong, NaN unknown.
`sizes` weighs the clusters in the overall rates, where the tables are samples of larger ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from .._util.arrays import Array, np

# Prior standard deviations of accuracy. The data weighs those of a cluster's own effects.
_TRIGGER_SPREAD = 0.1
_CLUSTER_SPREADS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32)


@dataclass(frozen=True)
class Rates:
    """Accuracies for ranking. An estimate may lie a little outside 0 to 1."""

    by_cluster: Array
    """Clusters by triggers. NaN for a trigger without any outcome to go by."""
    overall: Array
    errors: "Array | None" = None
    """The standard error of each rate's distance from the others in its cluster."""


def ranking(rates: Array) -> list[int]:
    """The triggers' numbers, best first. Ties go to the earlier, and unknown rates come last."""
    order: list[int] = (-rates).round(9).argsort(kind="stable").tolist()
    return order


def raw_rates(outcomes: Sequence[Array], sizes: Sequence[int] = ()) -> Rates:
    """The share of right answers, as in the paper."""
    right = np.array([np.nansum(table, axis=0) for table in outcomes])
    known = np.array([np.isfinite(table).sum(axis=0) for table in outcomes])
    sampled = [len(table) for table in outcomes]
    weights = np.divide(sizes or sampled, sampled)
    with np.errstate(invalid="ignore"):
        return Rates(right / known, (weights @ right) / (weights @ known))


def shrunk_rates(outcomes: Sequence[Array], sizes: Sequence[int] = ()) -> Rates:
    """Rates under the model: outcome = question + trigger + trigger in this cluster + noise.

    Triggers are compared on the questions that they share, so one that met easier questions
    gains nothing. A cluster departs from the overall ranking as far as its evidence goes, and
    only if the clusters are seen to differ.
    """
    precision, evidence = _within_questions(outcomes)
    fits = [_posterior(precision, evidence, spread) for spread in _CLUSTER_SPREADS]
    likelihoods, means, variances = map(np.array, zip(*fits, strict=True))
    weights = np.exp(likelihoods - likelihoods.max())
    effects = np.average(means, axis=0, weights=weights)
    variance = np.average(variances + (means - effects) ** 2, axis=0, weights=weights)

    rest = [(table - row)[np.isfinite(table)] for table, row in zip(outcomes, effects, strict=True)]
    usual = np.concatenate(rest).mean()
    levels = np.array([(values.sum() + usual) / (len(values) + 1) for values in rest])
    rates = levels[:, None] + effects
    rates[:, np.isnan(np.vstack(outcomes)).all(axis=0)] = np.nan
    overall = np.average(rates, axis=0, weights=sizes or [len(table) for table in outcomes])
    return Rates(rates, overall, np.sqrt(variance))


def _within_questions(outcomes: Sequence[Array]) -> tuple[Array, Array]:
    """Each cluster's normal equations for the triggers, with the questions' difficulty removed."""
    precision, evidence = [], []
    squares, freedom = 1.0, 8  # A few imagined outcomes keep the noise above zero.
    for table in outcomes:
        known = np.isfinite(table).astype(float)
        counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
        centred = np.nan_to_num(table - np.nansum(table, axis=1, keepdims=True) / counts)
        precision.append(np.diag(known.sum(axis=0)) - known.T @ (known / counts))
        evidence.append(centred.sum(axis=0))
        squares += (centred**2).sum()
        freedom += (counts - 1).sum()
    noise = squares / freedom
    return np.array(precision) / noise, np.array(evidence)[..., None] / noise


def _posterior(precision: Array, evidence: Array, spread: float) -> tuple[float, Array, Array]:
    """The log-likelihood of `spread`, and under it the mean and variance of every effect."""
    inv, slogdet = np.linalg.inv, np.linalg.slogdet
    identity = np.eye(precision.shape[1])
    keep = inv(identity + spread**2 * precision)  # How much of the overall effects a cluster keeps.
    shared_evidence = (keep @ evidence).sum(axis=0)
    shared_covariance = inv((keep @ precision).sum(axis=0) + identity / _TRIGGER_SPREAD**2)
    shared = shared_covariance @ shared_evidence
    own = spread**2 * keep @ evidence
    fit = (evidence * own).sum() + (shared_evidence * shared).sum()
    likelihood = (fit + slogdet(keep)[1].sum() + slogdet(shared_covariance)[1]) / 2
    centre = identity - 1 / len(identity)
    covariance = centre @ (spread**2 * keep + keep @ shared_covariance @ keep) @ centre
    return likelihood, (own + keep @ shared)[..., 0], covariance.diagonal(axis1=1, axis2=2)
