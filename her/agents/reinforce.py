"""Monte Carlo policy gradient (Williams 1992)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from her.agents.base import Agent, AgentContext, Losses
from her.core.components import Count, Positive, Section, Widths
from her.core.data import Array, Observation, State
from her.core.needs import Need
from her.nn.actor import load_weights, weights
from her.nn.mlp import MLP
from her.nn.normalizer import merge, moments
from her.nn.optim import Optimizer

BASELINE_STEPS = 10


class Reinforce(Agent):
    """A softmax over discrete actions, or a Gaussian with one learned deviation per entry."""

    class Settings(Section):
        hidden: Widths = [32, 32]
        lr: Positive = 1e-2
        baseline: bool = True
        batch_steps: Count = 1000

    required = ()
    actions = ("continuous", "discrete")
    algorithm = "on_policy"
    provides = frozenset({Need.DISCOUNT, Need.GRADIENTS})
    defaults = {"n_cycles": 10}

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        super().__init__(settings, context)
        self.updates = 0
        actions, lr = context.spec.actions, settings.lr
        outputs = actions.classes or actions.width
        self.actor = context.actor(settings.hidden, outputs, False, "tanh", squash=False)
        self.log_std = nn.Parameter(torch.full((actions.width,), -0.5, device=context.device))
        policy = nn.ModuleList([self.actor.net, nn.ParameterList([self.log_std])])
        self._policy_optimizer = Optimizer(policy, lr, context.parallel)
        self._optimizers = {"policy": self._policy_optimizer}
        self._value: MLP | None = None
        if settings.baseline:
            self._value = MLP([sum(context.widths[:2]), 64, 64, 1]).to(context.device)
            self._value_optimizer = Optimizer(self._value, lr, context.parallel)
            self._optimizers["value"] = self._value_optimizer

    @torch.no_grad()
    def behave(self, observation: Observation) -> Array:
        """Continuous actions are stored as drawn, and clipped on their way to the environment."""
        outputs = self.actor.outputs(*map(torch.from_numpy, observation))
        if self.context.spec.actions.classes:
            scores = outputs.cpu().numpy() + self.context.rng.gumbel(size=outputs.shape)
            return scores.argmax(axis=1)[:, None]
        return (outputs + self.log_std.exp() * self.context.noise(outputs)).cpu().numpy()

    def log_probability(self, x: Tensor, u: Tensor) -> Tensor:
        """For Gaussians, up to a constant."""
        outputs = self.actor.net(*x.split(list(self.context.widths[:2]), dim=1))
        if self.context.spec.actions.classes:
            return outputs.log_softmax(dim=1).gather(1, u.long())[:, 0]
        return (-0.5 * ((u - outputs) / self.log_std.exp()).square() - self.log_std).sum(dim=1)

    def policy_loss(self, x: Tensor, u: Tensor, advantage: Tensor) -> Tensor:
        """-mean(log pi(u | x) * advantage)"""
        return -(self.log_probability(x, u) * advantage).mean()

    def learn(self, seen: Observation, u: Array, returns: Array) -> Losses:
        """One step on the policy, from this rank's steps and their discounted returns."""
        self.updates += 1
        inputs, device = self.context.inputs, self.context.device
        x = torch.cat(inputs.of(seen), dim=1).to(device)
        advantage = target = self._standardised(torch.from_numpy(returns).float().to(device))
        losses = {}
        if self._value:
            advantage = self._standardised(target - self._value(x)[:, 0].detach())
            for _ in range(BASELINE_STEPS):
                losses["value_loss"] = mse_loss(self._value(x)[:, 0], target)
                self._value_optimizer.minimize(losses["value_loss"])
        losses["policy_loss"] = self.policy_loss(x, torch.from_numpy(u).to(device), advantage)
        self._policy_optimizer.minimize(losses["policy_loss"])
        inputs.update(seen, self.context.parallel)  # only now, so that the steps were on-policy
        return losses

    def _standardised(self, x: Tensor) -> Tensor:
        """By the mean and deviation over all ranks."""
        count, mean, squares = merge(*self.context.parallel.gather(moments(x.cpu().numpy())))
        return (x - float(mean)) / (float(np.sqrt(squares / count)) + 1e-8)

    def state(self) -> State:
        optimizers = {name: optimizer.state() for name, optimizer in self._optimizers.items()}
        return {"updates": self.updates, "inputs": weights(self.context.inputs), **optimizers}

    def load(self, state: State) -> None:
        self.updates = state["updates"]
        load_weights(self.context.inputs, state["inputs"])
        for name, optimizer in self._optimizers.items():
            optimizer.load(state[name])
