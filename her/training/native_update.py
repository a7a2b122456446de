"""Giving the networks of DDPG, TD3, SAC and DQN to the native kernels, in place of autograd."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from her.agents.base import Losses, Transitions
from her.core.registry import keeps_methods
from her.kernels import library
from her.kernels.actor_critic import FIGURES, NativeActorCritic, native_weights
from her.kernels.mlp import NativeMLP
from her.nn.mlp import MLP
from her.nn.optim import Optimizer, gradient_pieces


def has_native_update(agent: Any) -> bool:
    net = agent.actor.net.as_mlp()
    return bool(
        library.active
        and agent.kernel
        and keeps_methods(type(agent), "kernel")
        and net
        and net.native_shape
        and net.layers[0].weight.dtype == torch.float32
        and all(
            c.has_kernel and keeps_methods(type(c), "has_kernel")
            for c in vars(agent).get("critics", ())
        )
        and not agent.context.cloning
        and not agent.context.encoder.vision_description
    )


class NativeUpdate:
    """Writes `gradients`, the flat one of each trained module. The parameters must be flat too."""

    def __init__(
        self,
        agent: Any,
        gradients: dict[str, Tensor],
        optimizers: dict[str, Optimizer],
        targets: Sequence[tuple[Tensor, Tensor]],
    ) -> None:
        """Each of the `targets` has its flat weights, and those that it follows."""
        assert library.active
        self._agent, self._gradients = agent, gradients
        self._encoder = list(agent.context.encoder.parameters())
        # The encoder is trained with the critics, and comes last in their gradient.
        both = gradients["network" if agent.kernel == "dqn" else "critics"]
        size = sum(parameter.numel() for parameter in self._encoder)
        of_critics, self._encoder_gradient = both.split([len(both) - size, size])
        if agent.kernel == "dqn":
            actors = [*_nets(agent.actor.net, of_critics), *_nets(agent.target.net)]
            critics, target_critics = [], []
        else:
            actors = [*_nets(agent.actor.net, gradients["actor"]), *_nets(agent.target_actor.net)]
            parts = of_critics.chunk(len(agent.critics))
            critics = [[*_nets(*pair)] for pair in zip(agent.critics, parts, strict=True)]
            target_critics = [[*_nets(critic)] for critic in agent.target_critics.net]
        both_critics = [critics, target_critics]
        self._kernel = NativeActorCritic(library.active, actors, both_critics, agent.context.widths)
        self.runs_many = agent.kernel != "sac" and agent.context.encoder.passes_through
        self._weights = native_weights(
            [(each.flat, gradients[name], *each.moments) for name, each in optimizers.items()],
            targets,
        )
        self._write = {"sac": self._sac, "dqn": self._dqn}.get(agent.kernel, self._ddpg)

    def __call__(self, batch: Transitions, due: list[str]) -> Losses:
        for name in due:
            self._gradients[name].zero_()
        batch = self._agent.context.encoded(batch)
        d_goal = batch.goal.new_empty(batch.goal.shape) if batch.goal.requires_grad else None
        figures = self._write(batch, d_goal, "actor" in due)
        if d_goal is not None:
            pieces = gradient_pieces(batch.goal, self._encoder, d_goal)
            torch.cat(pieces, out=self._encoder_gradient)
        return figures

    def run(self, batches: Transitions, plans: list[list[float]]) -> dict[str, Tensor]:
        """Whole updates, if it `runs_many`. Returns each figure's values. See updates.c."""
        plan, is_dqn = np.array(plans), self._agent.kernel == "dqn"
        arrays = [*batches[:-1], self._target_noise(batches), None, None]
        penalty = 0.0 if is_dqn else self._agent.settings.action_penalty
        more = self._weights, len(plan), plan.ctypes.data, penalty
        table = self._kernel.call("run_updates", arrays, batches.value_range, len(plan), *more)
        critic_loss, mean_q, actor_loss, _ = table.unbind(dim=1)
        with_actor = [] if is_dqn else np.flatnonzero(plan[:, 1]).tolist()
        of_actor = {"actor_loss": actor_loss[with_actor]} if with_actor else {}
        return {"critic_loss": critic_loss, "mean_q": mean_q} | of_actor

    def _target_noise(self, batch: Transitions) -> Tensor | None:
        agent = self._agent
        return agent.smoothing(batch.u, agent.context.noise) if agent.kernel == "td3" else None

    def _add_gradients(
        self,
        method: str,
        arrays: Sequence[Tensor | None],
        value_range: tuple[float, float],
        figures: int,
        *more: float,
    ) -> Losses:
        """Returns the first `figures`."""
        (row,) = self._kernel.call(f"{method}_gradients", arrays, value_range, 1, *more)
        return dict(zip(FIGURES[:figures], row.unbind(), strict=False))

    def _ddpg(self, batch: Transitions, d_goal: Tensor | None, with_actor: bool) -> Losses:
        arrays = [*batch[:-1], self._target_noise(batch), None, d_goal]
        more = with_actor, self._agent.settings.action_penalty
        return self._add_gradients("ddpg", arrays, batch.value_range, 2 + with_actor, *more)

    def _dqn(self, batch: Transitions, d_goal: Tensor | None, with_actor: bool) -> Losses:
        return self._add_gradients("dqn", [*batch[:-1], None, None, d_goal], batch.value_range, 2)

    def _sac(self, batch: Transitions, d_goal: Tensor | None, with_actor: bool) -> Losses:
        agent, noise = self._agent, self._agent.context.noise
        arrays = [*batch[:-1], noise(batch.u), noise(batch.u) if with_actor else None, d_goal]
        weight = math.exp(agent.log_weight.item())
        bounds = (-math.inf, math.inf) if agent.entropy_in_target else batch.value_range
        more = with_actor, weight, weight if agent.entropy_in_target else 0.0
        figures = self._add_gradients("sac", arrays, bounds, 2 + 2 * with_actor, *more)
        if with_actor:
            excess = figures["entropy"] + batch.u.shape[1]
            figures["entropy_weight"] = agent.entropy_weight
            figures["entropy_weight_loss"] = agent.log_weight.detach()[0] * excess
            if "entropy_weight" in self._gradients:
                self._gradients["entropy_weight"].copy_(excess)
        return figures


def _nets(module: nn.Module, gradient: Tensor | None = None) -> Iterator[NativeMLP]:
    """The module's MLPs, whose gradients lie one after the other in `gradient`."""
    start = 0
    for net in module.modules():
        if isinstance(net, MLP) and net.native_shape:
            part = None if gradient is None else gradient[start:]
            yield net.native_shape.native(next(net.parameters()), part)
            start += sum(net.native_shape.lengths)
