"""An agent that learns what an action does to the achieved goal, and steers straight at the goal.

It looks one step ahead. That suits actions that are targets for joints, and no task in which the
way to a goal first leads away from it.
"""

import torch
from torch import Tensor

from her.agents.base import Agent, AgentContext, Losses, Noise, Trained, Transitions
from her.core.components import Count, NonNegative, Positive, Section, Widths
from her.core.errors import HerError
from her.core.needs import Need
from her.nn.mlp import MLP

SATURATED, SATURATION_WEIGHT = 2.5, 0.01  # beyond this input, tanh passes hardly any gradient


class Servo(Agent):
    """With pi the actor and F a model of how far the achieved goal moves in a step:

        model_loss = mean |F(state, u) - (ag2 - ag)|
        actor_loss = mean |g - ag - F(state, pi(state, goal))| + action_penalty * mean(pi^2)

    Each step teaches F a whole vector, where it teaches a critic one number. Rewards are not used.
    """

    class Settings(Section):
        actor_hidden: Widths = [64, 64, 64]
        model_hidden: Widths = [128, 128]
        lr: Positive = 2e-3
        actor_every: Count = 2
        action_penalty: NonNegative = 0.02

    needs = frozenset(
        {Need.GOALS, Need.POINT_GOALS, Need.SEES_ACHIEVED, Need.RELATIVE_GOALS, Need.NO_RECORDINGS}
    )
    provides = frozenset({Need.REPLAY, Need.GRADIENTS})
    # The model needs varied actions, and the actor needs the goals that will be asked of it.
    defaults = {
        "noise_eps": 0.3,
        "random_eps": 0.05,
        "replay_k": 0.25,
        "real_goal_share": 0.7,
        "priority_share": 0.0,
        "lr_halves_at": 10_000,
    }

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        super().__init__(settings, context)
        state_width, goal_width, action_width = context.widths
        self._width = context.spec.ag_width
        if goal_width != 2 * self._width:
            raise HerError(
                "agent=servo needs a task whose goals are the environment's. Use task=goal."
            )
        self.actor = context.actor(settings.actor_hidden, action_width)
        sizes = [state_width + action_width, *settings.model_hidden, self._width]
        self.model = MLP(sizes, layer_norm=True).to(context.device)
        self.trained = {
            "model": Trained(self.model, "model_loss", settings.lr),
            "actor": Trained(
                self.actor.net,
                "actor_loss",
                settings.lr,
                settings.actor_every,
                waits_for_critic=True,
            ),
        }

    def losses(self, batch: Transitions, noise: Noise, due: set[str]) -> Losses:
        moved = self._to_go(batch.goal) - self._to_go(batch.goal2)
        losses = {"model_loss": (self.model(batch.state, batch.u) - moved).norm(dim=1).mean()}
        if "actor_loss" in due:
            x = self.actor.net(batch.state, batch.goal)
            u, saturation = x.tanh(), (x.abs() - SATURATED).relu().square().sum(dim=1)
            penalties = self.settings.action_penalty * u.square().mean(dim=1)
            penalties = penalties + SATURATION_WEIGHT * saturation
            losses["actor_loss"] = (penalties - self.q(batch.state, batch.goal, u)).mean()
        return losses

    def q(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        """Minus the distance that will be left after the action."""
        return -(self._to_go(goal) - self.model(state, u)).norm(dim=1)

    def _to_go(self, goal: Tensor) -> Tensor:
        """g - ag, with one unit for all entries: the spread of the goals."""
        normalizer, last = self.context.inputs.normalizer, slice(-self._width, None)
        mean, std = (x[last].to(goal) for x in (normalizer.mean, normalizer.std))
        return torch.addcmul(mean, goal[:, last], std) / self.context.spec.goal_spread
