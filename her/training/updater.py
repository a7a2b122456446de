"""From an agent's losses to its next weights: gradients, the allreduce, Adam and Polyak."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from her.agents.base import Agent, Losses, Trained, Transitions
from her.agents.cloning import Cloning
from her.core.data import State
from her.core.errors import HerError
from her.nn.actor import load_weights, weights
from her.nn.encoders import Images
from her.nn.optim import Optimizer, Target, average, gradient_pieces
from her.nn.privileged import blind, privileged_columns
from her.training.contract import RESERVED, check_agent
from her.training.fine_tuning import FineTuning, Inheritance
from her.training.native_update import NativeUpdate, has_native_update

CRITIC_HEAD_START = 1000  # updates for which a policy from `init_from` waits
LONGEST_AVERAGE = 10_000  # updates
AVERAGE = "averaged_actor"


class _Plan(NamedTuple):
    """What one update does. A zero leaves a module or a target out."""

    rates: dict[str, float]  # each trained module's learning rate
    shares: dict[str, float]  # of the way that each target moves


class Updater:
    """`policy` is the actor with its weights averaged over about the last `policy_average` of all
    updates (Polyak and Juditsky 1992). That removes the jitter of single steps, at any budget.

    With `lr_halves_at`, update t has the learning rate lr / (1 + t / lr_halves_at).
    """

    def __init__(
        self,
        agent: Agent,
        polyak: float,
        policy_average: float = 0.0,
        lr_halves_at: int | None = None,
    ) -> None:
        check_agent(agent)
        self.agent, self._polyak, self._parallel = agent, polyak, agent.context.parallel
        self.updates = self._actor_waits = 0
        self.optimizers = {
            name: Optimizer(trained.module, trained.lr, self._parallel)
            for name, trained in agent.trained.items()
        }
        # All gradients lie in one vector, so that ranks wait for each other once per update.
        sizes = [len(optimizer.flat) for optimizer in self.optimizers.values()]
        self._all_gradients = torch.zeros(sum(sizes), device=agent.context.device)
        self._gradients = dict(zip(self.optimizers, self._all_gradients.split(sizes), strict=True))
        self._ends = dict(zip(self.optimizers, itertools.accumulate(sizes), strict=True))
        self._policy_average, self._lr_halves_at = policy_average, lr_halves_at or math.inf
        self._targets, self.policy = dict(agent.targets), agent.actor.with_net(agent.actor.net)
        # Averaged weights would not match an encoder's features, or a layer's running means.
        has_running_means = any(True for _ in agent.actor.net.buffers())
        if policy_average and agent.context.encoder.passes_through and not has_running_means:
            self._targets[AVERAGE] = Target(agent.actor.net, every=2)
            self.policy = agent.actor.with_net(self._targets[AVERAGE].net)
        self._sources = {name: self._source(name, target) for name, target in self._targets.items()}
        self._unseen = privileged_columns(agent.actor)
        self._blind_actor()
        self._copy_to_targets()
        self.native: NativeUpdate | None = None
        if has_native_update(agent):
            pairs = [(target.flat, self._sources[name]) for name, target in self._targets.items()]
            self.native = NativeUpdate(agent, self._gradients, self.optimizers, pairs)
        self._figures: dict[str, list[Tensor]] = defaultdict(list)
        self.fine_tuning: FineTuning | None = None
        waiting = {t.module: name for name, t in agent.trained.items() if t.waits_for_critic}
        self._held = waiting.get(agent.actor.net) if agent.context.encoder.passes_through else None

    def run(self, batches: Transitions, count: int = 1, images: Iterable[Images] = ()) -> None:
        """`count` updates. `batches` has the rows of one after those of another."""
        plans = [self._next_plan() for _ in range(count)]
        if self.native and self.native.runs_many and not self._needs_python_between_updates:
            rows = [[*rates.values(), *shares.values()] for rates, shares in plans]
            for name, values in self.native.run(batches, rows).items():
                self._figures[name].append(values)
            return
        images = iter(images)
        for batch, plan in zip(batches.split(count), plans, strict=True):
            self._update(batch, plan, next(images, None))

    def _update(self, batch: Transitions, plan: _Plan, images: Images | None) -> None:
        due = [name for name, rate in plan.rates.items() if rate]
        figures = self.native(batch, due) if self.native else self._autograd(batch, due, images)
        if self.fine_tuning and self._held in due:
            self.fine_tuning.pull(batch, self._gradients[str(self._held)])
        if due:
            average(self._all_gradients[: self._ends[due[-1]]], self._parallel)
        for name in due:
            self.optimizers[name].step(self._gradients[name], plan.rates[name])
        self._blind_actor()
        for name, share in plan.shares.items():
            if share:
                self._targets[name].flat.lerp_(self._sources[name], share)
        for name, value in figures.items():
            self._figures[name].append(value)

    @property
    def _needs_python_between_updates(self) -> bool:
        """The kernels' own loop does not hold the actor, average over ranks, or hide inputs."""
        is_held = bool(self.fine_tuning and self.fine_tuning.holds_actor)
        return is_held or self._parallel.size > 1 or len(self._unseen) > 0

    def _blind_actor(self) -> None:
        if len(self._unseen):
            blind(self.agent.actor, self._unseen)

    def _next_plan(self) -> _Plan:
        self.updates += 1
        rates = {name: self._rate(trained) for name, trained in self.agent.trained.items()}
        return _Plan(rates, {name: self._share(name) for name in self._targets})

    def _rate(self, trained: Trained) -> float:
        waits = trained.waits_for_critic and self.updates <= self._actor_waits
        if waits or self.updates % trained.every:
            return 0.0
        return trained.lr / (1 + self.updates / self._lr_halves_at)

    def _share(self, name: str) -> float:
        every = self._targets[name].every
        if self.updates % every:
            return 0.0
        if name == AVERAGE:
            return min(1.0, every / min(self._policy_average * self.updates, LONGEST_AVERAGE))
        return 1 - self._polyak

    def _autograd(self, batch: Transitions, due: list[str], images: Images | None = None) -> Losses:
        """Write the gradients that are due. Each loss reaches only the module that names it."""
        agent, context = self.agent, self.agent.context
        names = {agent.trained[name].loss for name in due}
        batch = context.encoded(batch, images)
        losses = agent.losses(batch, context.noise, names)
        encoders = context.encoder.own_losses(batch.state, images.ag) if images else {}
        for name in due:
            loss = losses[agent.trained[name].loss]
            if encoders and context.encoder in agent.trained[name].module.modules():
                loss = loss + sum(encoders.values())
            pieces = gradient_pieces(loss, self.optimizers[name].parameters, keep=True)
            torch.cat(pieces, out=self._gradients[name])
        return {name: value.detach() for name, value in (losses | encoders).items()}

    def pop_figures(self) -> dict[str, list[float]]:
        """Each figure's values since the last call. They stay on the device until then."""
        figures, self._figures = self._figures, defaultdict(list)
        return {name: torch.hstack(values).tolist() for name, values in figures.items()}

    def weights_are_finite(self) -> bool:
        return all(optimizer.flat.isfinite().all() for optimizer in self.optimizers.values())

    def start_from(self, source: Inheritance) -> None:
        """The actor is the source's policy. The other networks are its latest, if they all fit."""
        shapes = [{k: v.shape for k, v in b.items()} for b in (source.buffers, self.buffers())]
        if fits := not self._misfit(source.agent) and shapes[0] == shapes[1]:
            self._load_networks(source.agent)
            self.load_buffers(source.buffers)
        self.agent.actor.copy_from(source.actor)
        for name, target in self._targets.items():
            if not fits or target.source is self.agent.actor.net:
                target.flat.copy_(self._sources[name])
        self._actor_waits = self.updates + CRITIC_HEAD_START
        is_whole = fits and source.rows is not None  # the critic and its data keep the skill
        if self.fine_tuning:
            self.fine_tuning.begin(self._held is not None and not is_whole, source.rows)

    def use_cloning(self, cloning: Cloning) -> None:
        """From now on. The kernels have no such term."""
        self.agent.context, self.native = replace(self.agent.context, cloning=cloning), None

    def _copy_to_targets(self) -> None:
        for name, target in self._targets.items():
            target.flat.copy_(self._sources[name])

    def _source(self, name: str, target: Target[Any]) -> Tensor:
        """The part of an optimiser's flat weights that `target` follows."""
        wanted = list(map(id, target.source.parameters()))
        for optimizer in self.optimizers.values():
            held, start = list(map(id, optimizer.parameters)), 0
            for i, parameter in enumerate(optimizer.parameters):
                if held[i : i + len(wanted)] == wanted:
                    return optimizer.flat[start : start + len(target.flat)]
                start += parameter.numel()
        raise HerError(
            f"{type(self.agent).__name__}.targets['{name}'] follows a module that no entry of "
            "`trained` holds. Add that module to `trained`."
        )

    def state(self) -> State:
        """Equal on all ranks."""
        targets = self._targets.items()
        return {
            "updates": self.updates,
            "actor_waits": self._actor_waits,
            "inputs": weights(self.agent.context.inputs),
            **{name: optimizer.state() for name, optimizer in self.optimizers.items()},
            **{name: {"w": target.flat.cpu().numpy().copy()} for name, target in targets},
        }

    def buffers(self) -> State:
        """What a plug-in's modules keep besides parameters, such as running means. A rank's own."""
        return {name: buffer.cpu().numpy().copy() for name, buffer in self._buffers().items()}

    def load_buffers(self, state: State) -> None:
        for name, buffer in self._buffers().items():
            buffer.copy_(torch.as_tensor(state[name]))

    def _buffers(self) -> dict[str, Tensor]:
        modules = {name: trained.module for name, trained in self.agent.trained.items()}
        modules |= {name: target.net for name, target in self.agent.targets.items()}
        return {k: v for name, m in modules.items() for k, v in m.named_buffers(prefix=name)}

    def load(self, state: State) -> None:
        self.updates, self._actor_waits = state["updates"], state["actor_waits"]
        load_weights(self.agent.context.inputs, state["inputs"])
        if state.keys() <= set(RESERVED):  # another agent has taken over, with new networks
            return
        if name := self._misfit(state):
            raise HerError(
                f"The saved weights of '{name}' do not fit {type(self.agent).__name__} as it "
                "is now. Restore the code that the run was trained with."
            )
        self._load_networks(state)

    def _misfit(self, state: State) -> str | None:
        """The first network for which `state` has no weights of the right size."""
        flat = {name: optimizer.flat for name, optimizer in self.optimizers.items()}
        flat |= {name: target.flat for name, target in self._targets.items()}
        return next(
            (k for k, w in flat.items() if k not in state or len(state[k]["w"]) != len(w)), None
        )

    def _load_networks(self, state: State) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.load(state[name])
        for name, target in self._targets.items():
            target.flat.copy_(torch.as_tensor(state[name]["w"]))
