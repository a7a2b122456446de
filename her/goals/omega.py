"""OMEGA (Pitis et al. 2020): pursue the edge of what has been reached, then the desired goals."""

from typing import Annotated

import numpy as np
from pydantic import Field

from her.core.components import Count, Positive, Section
from her.core.data import Array, Observation
from her.core.needs import Need
from her.goals.curriculum import Curriculum

SAMPLE = 1000  # goals from which a density is estimated
MAX_LOG_RATIO = 20.0  # of one desired goal, so that a rare outlier does not hide all others


class Omega(Curriculum):
    """Keeps the desired goal with the probability  1 / max(bias + KL(desired || achieved), 1).

    Otherwise it takes the least often visited of some achieved goals that are within reach.
    """

    class Settings(Section):
        candidates: Annotated[Count, Field(le=10**4)] = 500
        bandwidth: Positive = 0.1  # of the densities, as a share of the achieved goals' spread
        bias: float = -3.0

    needs = Curriculum.needs | {Need.PLACES}
    explores_on_arrival = True

    def goals(self, first: Observation) -> Array:
        context, goals = self.context, first.g.copy()
        achieved = context.achieved_goals(SAMPLE)
        width = self.settings.bandwidth * (np.sqrt(achieved.var(axis=0).mean()) or 1.0)
        keep = real_share(context.real_goals(SAMPLE // 5), achieved, width, self.settings.bias)
        for i in np.flatnonzero(context.rng.random(len(goals)) >= keep):
            candidates = context.achieved_goals(self.settings.candidates)
            rows = np.full(len(candidates), i)
            reachable = context.reachable(Observation(first.o[rows], candidates, first.ag[rows]))
            candidates = candidates[reachable] if reachable.any() else candidates
            goals[i] = candidates[log_density(candidates, achieved, width).argmin()]
        return goals


def real_share(real: Array, achieved: Array, width: float, bias: float) -> float:
    log_ratio = log_density(real, real, width) - log_density(real, achieved, width)
    return 1 / max(bias + float(np.minimum(log_ratio, MAX_LOG_RATIO).mean()), 1)


def log_density(points: Array, sample: Array, width: float) -> Array:
    """Under Gaussian kernels around the `sample`, up to a constant that depends on `width`."""
    a, b = ((x - sample.mean(axis=0)) / width for x in (points, sample))
    exponents = a @ b.T - (np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1)) / 2
    top = exponents.max(axis=1)
    return top + np.log(np.exp(exponents - top[:, None]).mean(axis=1))
