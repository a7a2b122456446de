"""TD3 (Fujimoto et al. 2018): DDPG with two critics and smoothed target actions."""

from torch import Tensor

from her.agents.actor_critic import Critics
from her.agents.base import Noise, Transitions
from her.agents.ddpg import DDPG
from her.core.components import NonNegative


class TD3(DDPG):
    class Settings(DDPG.Settings):
        critics: Critics = 2
        target_noise: NonNegative = 0.2
        target_noise_clip: NonNegative = 0.5

    kernel = "td3"

    def target_action(self, batch: Transitions, noise: Noise) -> Tensor:
        u = super().target_action(batch, noise)
        return (u + self.smoothing(u, noise)).clamp(-1, 1)

    def smoothing(self, u: Tensor, noise: Noise) -> Tensor:
        limit = self.settings.target_noise_clip
        return (self.settings.target_noise * noise(u)).clamp(-limit, limit)
