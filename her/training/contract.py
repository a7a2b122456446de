"""Telling an agent's author how it breaks its contract."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from her.agents.base import Agent, AgentContext, Losses, Trained, Transitions
from her.agents.cloning import Value
from her.core.errors import HerError, describe
from her.nn.actor import Actor
from her.nn.encoders import Encoder
from her.nn.networks import Network
from her.nn.optim import Target
from her.system import torch_rng
from her.system.parallel import Parallel

ROWS = 7
RESERVED = ("updates", "actor_waits", "inputs")  # keys of the updater's own saved state
LOGGED = ("return", "env_return", "success_rate", "steps", "episodes", "buffer_size")
LOGGED_LENGTHS = ("length_mean", "length_std", "length_min", "length_max")


def check_agent(agent: Agent) -> None:
    who = type(agent).__name__
    if not hasattr(agent, "context"):
        raise HerError(f"{who}.__init__ must first call super().__init__(settings, context).")
    if not isinstance(getattr(agent, "actor", None), Actor):
        raise HerError(f"{who}.__init__ must set self.actor to what context.actor(...) returns.")
    net = agent.actor.net
    if not isinstance(net, Network) or ((mlp := net.as_mlp()) and not mlp.plain_parameters()):
        raise HerError(
            f"{who} has changed the layers of self.actor.net, so its policy could not be saved as "
            "it is. Choose them with the arguments of context.actor(...), or with network=."
        )
    for field, kind in (("trained", Trained), ("targets", Target)):
        entries = getattr(agent, field)
        if not isinstance(entries, dict) or not all(isinstance(e, kind) for e in entries.values()):
            raise HerError(f"{who}.{field} must map names to her.ext.{kind.__name__} objects.")
    names = [*RESERVED, *agent.trained, *agent.targets]
    if len(set(names)) < len(names):
        raise HerError(
            f"The names in {who}.trained and {who}.targets must differ from each other, and from "
            f"{', '.join(RESERVED)}."
        )
    owners: dict[int, str] = {}
    for name, trained in agent.trained.items():
        if not isinstance(trained.module, torch.nn.Module) or not [*trained.module.parameters()]:
            raise HerError(
                f"{who}.trained['{name}'] must hold one torch module with parameters. Wrap a "
                "single parameter as torch.nn.ParameterList([parameter])."
            )
        for parameter in trained.module.parameters():
            if owners.setdefault(id(parameter), name) != name:
                raise HerError(
                    f"{who}.trained has the same parameters under '{owners[id(parameter)]}' and "
                    f"'{name}'. Keep them under one name, and add their losses."
                )
    needed = {"self.actor.net": agent.actor.net, "context.encoder": agent.context.encoder}
    for name, held in (needed | {f"self.{k}": v for k, v in vars(agent).items()}).items():
        parameters = held.parameters() if isinstance(held, torch.nn.Module) else [held]
        if any(
            isinstance(p, Parameter) and p.requires_grad and id(p) not in owners for p in parameters
        ):
            raise HerError(
                f"Nothing trains or saves {name}. Add it to an entry of {who}.trained, or freeze "
                "it with requires_grad_(False)."
            )


@contextlib.contextmanager
def dry_run(call: str) -> Iterator[None]:
    """For a first call of a user's method, on made-up data."""
    try:
        yield
    except HerError:
        raise
    except Exception as error:
        raise HerError(f"{call} failed in a dry run before training: {describe(error)}.") from error


def spare(context: AgentContext) -> AgentContext:
    """For an agent that is thrown away. It shares nothing that learns or draws random numbers."""
    inputs, encoder = copy.deepcopy(context.inputs), Encoder(context.encoder.width)
    encoder.state_features, rng = context.encoder.state_features, np.random.default_rng(0)
    return replace(context, inputs=inputs, encoder=encoder, rng=rng, parallel=Parallel())


def made_up_batch(context: AgentContext, rows: int) -> Transitions:
    """As an agent gets it, after the encoder."""
    state, goal = (torch.randn(rows, width) for width in context.widths[:2])
    u, r = torch.zeros(rows, context.spec.actions.width), -torch.ones(rows)
    tensors = [x.to(context.device) for x in (state, goal, u, r, -0.9 * r, -state, goal)]
    return Transitions._make([*tensors, (-10.0, 0.0)])


def try_out(make: Callable[[AgentContext], Agent], context: AgentContext) -> None:
    """Make a spare agent, and ask it for its losses on a made-up batch, for each kind of update."""
    used: list[bool] = []

    def cloning(loss: Tensor, u: Tensor, q: Tensor, recorded: Tensor, value: Value) -> Tensor:
        used.append(True)
        return loss

    context = replace(spare(context), cloning=cloning if context.cloning else None)
    with torch_rng.forked():
        agent = make(context)
        check_agent(agent)
        who, batch = type(agent).__name__, made_up_batch(context, ROWS)
        for trained in agent.trained.values():
            due = [other for other, t in agent.trained.items() if trained.every % t.every == 0]
            names = {agent.trained[other].loss for other in due}
            with dry_run(f"{who}.losses(batch, noise, due), on {ROWS} rows,"):
                losses = agent.losses(batch, context.noise, names)
            _check_losses(agent, losses, due)
    if context.cloning and not used:
        raise HerError(
            f"With a dataset or demos, {who} must pass its actor's loss through context.cloning."
        )


def _check_losses(agent: Agent, losses: Losses, due: list[str]) -> None:
    who = f"{type(agent).__name__}.losses"
    if not isinstance(losses, dict):
        raise HerError(f"{who} must return a dict from names to tensors.")
    for name, value in losses.items():
        if not isinstance(value, Tensor) or value.dim():
            raise HerError(f"'{name}' from {who} must be a tensor of one number. Take its mean.")
        if name in (*LOGGED, *LOGGED_LENGTHS):
            raise HerError(f"'{name}' from {who} would mix with the run's train/{name}. Rename it.")
    for name in due:
        trained = agent.trained[name]
        if trained.loss not in losses:
            raise HerError(f"{who} must return '{trained.loss}', which trained['{name}'] names.")
        loss, parameters = (
            losses[trained.loss],
            [p for p in trained.module.parameters() if p.requires_grad],
        )
        if not loss.requires_grad or all(
            gradient is None
            for gradient in torch.autograd.grad(
                loss, parameters, retain_graph=True, allow_unused=True
            )
        ):
            raise HerError(
                f"'{trained.loss}' from {who} does not depend on the module of trained['{name}']. "
                "Look for a detach() or a no_grad() too many."
            )
