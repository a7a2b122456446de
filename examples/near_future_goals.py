"""A goal strategy:  her train env=point replay_strategy=near_future_goals:NearFuture

Like `future`, but a state is chosen less often the later it comes, as in contrastive RL.
"""

from her import ext


class NearFuture(ext.GoalStrategy):
    class Settings(ext.Settings):
        mean_steps: float = 10

    def choose(self, steps: ext.SampledSteps, rng: ext.Generator) -> ext.Array:
        ahead = rng.geometric(1 / self.settings.mean_steps, len(steps))
        return (steps.t + ahead).clip(max=steps.length)
