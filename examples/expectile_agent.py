"""An agent with a loss of its own:  her train env=point agent=expectile_agent:ExpectileDDPG

Hindsight replays actions that were not aimed at the new goal, so many targets are too low. This
critic weighs errors above its estimate more than those below, as in implicit Q-learning.
"""

from her import ext


class ExpectileDDPG(ext.DDPG):
    class Settings(ext.DDPG.Settings):
        expectile: float = 0.6

    def losses(self, batch: ext.Transitions, noise: ext.Noise, due: set[str]) -> ext.Losses:
        u2 = self.target_action(batch, noise)
        target = batch.target(self.target_q(batch.state2, batch.goal2, u2)).detach()
        error = target - self.q(batch.state, batch.goal, batch.u)
        weight = (self.settings.expectile - (error < 0).float()).abs()
        losses = {"critic_loss": (weight * error**2).mean(), "mean_error": error.mean()}
        if "actor_loss" in due:
            losses["actor_loss"] = self.actor_loss(batch)
        return losses
