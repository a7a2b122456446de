"""Objects that are lost, as when they have fallen off the table."""

from dataclasses import dataclass

import numpy as np

from her.core.data import Array, Step
from her.core.objects import Objects

MIN_MARGIN = 4  # radii


@dataclass(frozen=True)
class Strays:
    """A training episode is cut once it has one, since the policy would spend the rest on it."""

    objects: Objects
    low: Array  # of each object's goal
    high: Array

    @classmethod
    def beyond(cls, places: Array, objects: Objects) -> "Strays":
        """`places` are whole starts and goals. The margin around them is their widest extent, and
        below a floor one radius.
        """
        places, radii, up = objects.split(places), np.array(objects.radii), np.array(objects.up)
        low, high = places.min(axis=(0, 1)), places.max(axis=(0, 1))
        margin = max(((high - low) / radii).max(), MIN_MARGIN)
        below, above = (radii * np.where(up == floor, 1, margin) for floor in (1, -1))
        return cls(objects, low - below, high + above)

    def are_lost(self, places: Array) -> Array:
        """For goals of single objects."""
        return np.asarray(((places < self.low) | (places > self.high)).any(axis=-1))

    def applied_to(self, step: Step) -> Step:
        lost = self.are_lost(self.objects.split(step.ag)).any(axis=1)
        return step._replace(truncated=step.truncated | lost)
