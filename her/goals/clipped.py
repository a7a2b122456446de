"""A curriculum that brings each desired goal within the range of what has been achieved."""

from typing import Annotated

import numpy as np
from pydantic import Field

from her.core.components import Count, Section
from her.core.data import Array, Observation
from her.core.needs import Need
from her.goals.curriculum import Curriculum


class Clipped(Curriculum):
    """Clips the goal to the bounding box of a sample of achieved goals: `few` or `many` of them.

    Few ask for what is usual, and many for the best so far, each in half of the episodes. So a goal
    in the air begins on the floor beneath it, and rises with the object.
    """

    class Settings(Section):
        few: Annotated[Count, Field(le=10**5)] = 100
        many: Annotated[Count, Field(le=10**5)] = 3000

    needs = Curriculum.needs | {Need.PLACES}
    explores_on_arrival = True

    def goals(self, first: Observation) -> Array:
        counts = self.context.rng.choice([self.settings.few, self.settings.many], len(first.g))
        samples = (self.context.achieved_goals(count) for count in counts)
        return np.array(
            [g.clip(x.min(axis=0), x.max(axis=0)) for g, x in zip(first.g, samples, strict=True)]
        )
