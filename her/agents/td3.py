"""TD3 (Fujimoto et al. 2018): DDPG with two critics and smoothed target actions."""

from torch import Tensor

from her.agents.actor_critic import Networks, Pace
from her.agents.base import AgentContext
from her.agents.cloning import Cloning
from her.agents.ddpg import DDPG


class TD3(DDPG):
    def __init__(
        self,
        context: AgentContext,
        networks: Networks,
        pace: Pace,
        *,
        action_penalty: float = 0.3,
        cloning: Cloning | None = None,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
    ) -> None:
        super().__init__(
            context, networks, pace, action_penalty=action_penalty, cloning=cloning, critics=2
        )
        self._noise, self._noise_clip = target_noise, target_noise_clip

    def target_action(self, state: Tensor, goal: Tensor) -> Tensor:
        u = super().target_action(state, goal)
        noise = (self._noise * self.noise_like(u)).clamp_(-self._noise_clip, self._noise_clip)
        return (u + noise).clamp_(-1, 1)
