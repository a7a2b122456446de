"""A run's folder, opened to be looked into."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from her.agents.base import Agent, AgentContext
from her.app.agents import values
from her.app.resume import read_settings
from her.core import registry
from her.core.data import Array, Episode, Metrics, State
from her.core.errors import HerError
from her.core.imports import importing_only
from her.core.needs import Need
from her.nn.actor import Actor
from her.policy import Policy, load_actor, load_policy, read_policy
from her.store.progress import read_progress
from her.store.run_folder import RunFolder
from her.store.segments import read_replay
from her.system import torch_rng
from her.system.parallel import Parallel
from her.training.updater import Updater


class Run:
    """It needs neither the run's environment nor its task."""

    def __init__(self, folder: str | os.PathLike[str], trust: bool = False) -> None:
        self._folder, self._trust = RunFolder(os.fspath(folder)), trust
        self._settings = read_settings(self._folder)
        self.run_dir: Path = self._folder.path
        self.settings: State = self._settings.model_dump(mode="json")
        self.history: list[Metrics] = read_progress(self._folder.progress)
        self.final: Metrics = self._folder.read_final()

    @functools.cached_property
    def policy(self) -> Policy:
        """The best one, as from `her.load_policy`; before the first test, the latest."""
        which = "best" if self._folder.checkpoint("best").exists() else "latest"
        return load_policy(self.run_dir, which, trust=self._trust)

    def q(self, observation: Any, action: Any, skill: int | Array | None = None) -> Any:
        """The latest critic's value of an action in the environment's own units, or of a batch."""
        actor = self.agent.actor
        whole = self._whole_actor if self._settings.objects != "none" else actor
        reader = Policy(whole)  # it holds any images
        seen, batch = reader.read(observation, skill)
        seen = whole.views.of(seen) if whole.views else seen
        expected = (*batch, *actor.spec.actions.shape)
        if np.shape(action) != expected:
            raise HerError(
                f"For this observation, the action must have the shape {expected}, and not "
                f"{np.shape(action)}."
            )
        actions = np.asarray(action).reshape(len(seen.o), *actor.spec.actions.shape)
        q = values(self.agent, seen, actor.spec.actions.from_env(actions))
        return q if batch else float(q[0])

    def episodes(self) -> list[Episode]:
        """Those in the replay buffer at the last save, rank after rank, the oldest first."""
        return read_replay(self._folder, self._latest)

    @functools.cached_property
    def _whole_actor(self) -> Actor:
        return load_actor(self._latest)

    @functools.cached_property
    def _latest(self) -> State:
        return read_policy(self.run_dir, "latest")

    @functools.cached_property
    def agent(self) -> Agent:
        """The latest, with all of its networks, on the CPU."""
        given, training = self._settings, self._latest["training"]
        shared, first = training["shared"], training["ranks"][0]["algorithm"]
        allowed = self._folder.allowed_modules(self._trust)
        with importing_only(allowed, str(self.run_dir)), torch_rng.forked():
            if Need.REPLAY not in registry.find("agent", given.agent.name).provides:
                raise HerError(f"agent={given.agent.name} has no critic and no replay buffer.")
            registry.check_stored("agent", given.agent)
            actor = load_actor(self._latest)
            context = AgentContext(
                spec=actor.spec.for_networks,
                inputs=actor.inputs,
                encoder=actor.encoder,
                reward_range=tuple(shared["reward_range"]),
                values_are_distances=shared["values_are_distances"],
                parallel=Parallel(),
                rng=np.random.default_rng(0),
                device=torch.device("cpu"),
                network=given.network.model_dump(),
            )
            updater = Updater(registry.build("agent", given.agent, context), given.polyak)
        updater.load(shared["agent"])
        updater.load_buffers(first["buffers"])
        updater.agent.load(first.get("agent", {}))
        return updater.agent
