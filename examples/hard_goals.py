"""A curriculum:  her train env=point curriculum=hard_goals:HardGoals

Some episodes pursue, of a few goals that have been achieved before, the one that the critic now
finds hardest. This is MinQ, a baseline of Pitis et al. 2020.
"""

from her import ext


class HardGoals(ext.Curriculum):
    class Settings(ext.Settings):
        share: float = 0.5
        candidates: int = 32

    def goals(self, first: ext.Observation) -> ext.Array:
        goals, count = first.g.copy(), self.settings.candidates
        for i in range(len(goals)):
            if self.context.rng.random() < self.settings.share:
                candidates = self.context.achieved_goals(count)
                starts = ext.Observation(first.o[[i] * count], candidates, first.ag[[i] * count])
                goals[i] = candidates[self.context.value(starts).argmin()]
        return goals
