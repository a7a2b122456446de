"""Double DQN (van Hasselt et al. 2016), for discrete actions."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from her.agents.base import Agent, AgentContext, Losses, Transitions
from her.nn.optim import Optimizer, Target


class DQN(Agent):
    def __init__(
        self,
        context: AgentContext,
        *,
        hidden: list[int],
        layer_norm: bool = True,
        lr: float = 1e-3,
        polyak: float = 0.95,
        targets_every: int = 2,
    ) -> None:
        super().__init__(context)
        self.actor = context.actor(hidden, context.spec.actions.classes, layer_norm)
        learning = nn.ModuleList([self.actor.net, context.encoder])
        self._optimizer = Optimizer(learning, lr, context.parallel)
        self._target = Target(self.actor.net, self._optimizer.flat, polyak)
        self._targets_every = targets_every
        self.parts = {"network": self._optimizer, "target": self._target}

    def protect_actor(self) -> None:
        self._target.load(
            {"w": nn.utils.parameters_to_vector(self.actor.net.parameters()).detach()}
        )

    def next_value(self, state: Tensor, goal: Tensor) -> Tensor:
        """The target network's value of the action that the current network prefers."""
        x = torch.cat([state, goal], dim=1)
        return self._target.net(x).gather(1, self.actor.net(x).argmax(dim=1, keepdim=True))[:, 0]

    def update(self, batch: Transitions) -> Losses:
        self.updates += 1
        batch = self.encoded(batch)
        with torch.no_grad():
            target = self.bootstrap(batch, self.next_value(batch.state2, batch.goal2))
        values = self.actor.net(torch.cat([batch.state, batch.goal], dim=1))
        q = values.gather(1, batch.u.long())[:, 0]
        loss = mse_loss(q, target)
        self._optimizer.minimize(loss)
        if self.updates % self._targets_every == 0:
            self._target.follow()
        return {"critic_loss": loss, "mean_q": q.detach().mean()}
