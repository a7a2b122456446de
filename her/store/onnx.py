"""A policy as one ONNX file: from the environment's own observation to its own action."""

import contextlib
import io
import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from her.core.errors import HerError, require
from her.core.observations import Entry
from her.envs.mapped_goals import INFO
from her.nn.actor import Actor
from her.nn.vision import Vision
from her.store import archive
from her.system.files import atomic

SKILL = (-1,)  # the path of what a task adds to `g`, which no observation has
OUTPUT = "action"


class Deployed(nn.Module):
    """What `Policy` does, in torch. It takes one batched tensor per entry of `self.entries`."""

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor, spec = actor, actor.spec
        layout = spec.observations
        achieved = layout.ag if actor.inputs.sees_achieved and not spec.vocabulary else ()
        goals = layout.g + achieved if actor.inputs.sees_goals else ()
        width = spec.task_goal_width
        skill = Entry(SKILL, (), "int64", width) if spec.has_skills else Entry(SKILL, (width,))
        self._added = (skill,) if width else ()
        by_path: dict[Any, Entry] = {}
        own = layout.o + goals
        if mapping := spec.goal_map:
            in_info = (replace(entry, path=(INFO, *entry.path)) for entry in mapping.info)
            own = self._mapped = (*mapping.observation, *in_info)
        for entry in own + self._added:  # an achieved goal may be observed as well
            by_path.setdefault(entry.path, entry)
        self.entries = list(by_path.values())

    def forward(self, *tensors: Tensor) -> Tensor:
        """A graph cannot raise an error, so a row that is not finite gets the idle action."""
        rows, actions = tensors[0].shape[0], self.actor.spec.actions
        cleaned = [x.where(x.isfinite(), 0) if x.is_floating_point() else x for x in tensors]
        u = self._greedy(*cleaned)
        floats = [x.reshape(rows, -1) for x in (*tensors, u) if x.is_floating_point()]
        finite = torch.cat([x.isfinite() for x in floats], dim=1).all(dim=1, keepdim=True)
        if actions.classes:
            choice = u.where(finite, actions.idle_u.item())[:, 0].long()
            return torch.from_numpy(actions.choices).index_select(0, choice)
        low, high = map(torch.from_numpy, actions.bounds)
        action = ((high + low) / 2 + (high - low) / 2 * u.double()).clamp(low, high)
        action = action.where(finite, torch.from_numpy(actions.idle))
        return action.to(getattr(torch, actions.dtype)).reshape(rows, *actions.shape)

    def _greedy(self, *tensors: Tensor) -> Tensor:
        given = {entry.path: tensor for entry, tensor in zip(self.entries, tensors, strict=True)}
        spec, rows = self.actor.spec, tensors[0].shape[0]

        def columns(entry: Entry) -> Tensor:
            if entry.path not in given or entry.is_image:  # these columns are not looked at
                return torch.zeros(rows, entry.width, dtype=torch.float64)
            x = given[entry.path].reshape(rows, -1)
            x = x[:, list(entry.newest)] if entry.newest else x
            return (
                x == entry.first_class + torch.arange(entry.classes) if entry.classes else x
            ).double()

        def join(entries: tuple[Entry, ...]) -> Tensor:
            parts = [columns(entry) for entry in entries]
            return torch.cat(parts, dim=1) if parts else torch.zeros(rows, 0, dtype=torch.float64)

        def images(entry: Entry) -> Tensor:
            x = given[entry.path].movedim(entry.sides, (-2, -1))
            x = x.reshape(rows, -1, *entry.frame_shape[1:])
            return x[:, -entry.stack * entry.frame_shape[0] :]

        if mapping := spec.goal_map:
            flat = nn.functional.pad(join(self._mapped), (0, 1))
            shift = torch.tensor(mapping.shift or 0.0, dtype=torch.float64)
            given |= {(key,): x for key, x in mapping.split(flat, shift).items()}
        layout, encoder = spec.observations, self.actor.encoder
        seen = [entry for _, entry, _ in encoder.sources] if isinstance(encoder, Vision) else []
        o = join(layout.o).to(getattr(torch, spec.o_dtype))
        return self.actor(o, join(layout.g + self._added), join(layout.ag), *map(images, seen))


def export_onnx(actor: Actor, path: Path) -> list[str]:
    """Write the file, and return the names of its inputs.

    What a task adds to `g` is the input `skill`: a skill's number, or else the columns themselves.
    An image that is stacked has one more axis, for its latest frames, oldest first.
    """
    if actor.spec.has_memory:
        raise HerError(
            "A policy with a history or env.max_action_change remembers earlier steps, and the "
            "ONNX file would not. Export it as F.c, or load it with her.load_policy."
        )
    require("onnxscript", "onnx")
    model = Deployed(actor).eval()
    names = _input_names(model.entries)
    examples = [
        torch.ones(2, *[e.stack] * (e.stack > 1), *e.shape, dtype=getattr(torch, e.dtype))
        for e in model.entries
    ]
    batch = {0: torch.export.Dim("batch")}
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            model,
            tuple(examples),
            input_names=[f"input_{i}" for i in range(len(names))],
            output_names=[OUTPUT],
            dynamic_shapes=(tuple(batch for _ in examples),),
            dynamo=True,
        )
    assert program
    proto = _with_input_names(program.model_proto, names)
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    about = {"her_format": archive.FORMAT, "vocabulary": actor.spec.vocabulary}
    about["action_repeat"] = actor.spec.action_repeat
    for key, value in about.items():
        proto.metadata_props.add(key=key, value=json.dumps(value))
    with atomic(path) as file:
        file.write(proto.SerializeToString())
    return names


def _input_names(entries: list[Entry]) -> list[str]:
    """An entry whose name is taken, by the output, the skill or another entry, gets `_input`."""
    taken = {OUTPUT} | {"skill" for entry in entries if entry.path == SKILL}
    names = []
    for entry in entries:
        name = entry.name
        while name in taken:
            name += "_input"
        names.append("skill" if entry.path == SKILL else name)
        taken.add(name)
    return names


def _with_input_names(proto: Any, names: list[str]) -> Any:
    """All values in a graph share one namespace, so the exporter's own first get a prefix."""
    onnx = require("onnx", "onnx")
    proto = onnx.compose.add_prefix(proto, "her::", rename_outputs=False)
    for value, name in zip(proto.graph.input, names, strict=True):
        proto.graph.node.insert(0, onnx.helper.make_node("Identity", [name], [value.name]))
        value.name = name
    return proto
