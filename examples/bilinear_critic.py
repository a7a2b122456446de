"""A critic:  her train env=point agent.critic=bilinear_critic:Bilinear

The bilinear value network of Hong et al. 2022:  Q = f(state, action) . h(state, goal)
"""

from her import ext


class Bilinear(ext.Critic):
    class Settings(ext.Settings):
        features: int = 16

    def __init__(self, settings: Settings, context: ext.CriticContext) -> None:
        super().__init__(settings, context)
        self.f = context.mlp(context.state_width + context.action_width, settings.features)
        self.h = context.mlp(context.state_width + context.goal_width, settings.features)

    def forward(self, state: ext.Tensor, goal: ext.Tensor, u: ext.Tensor) -> ext.Tensor:
        return (self.f(state, u) * self.h(state, goal)).sum(dim=1)
