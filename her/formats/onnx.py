"""A policy as one ONNX file: from the environment's own observation to its own action."""

import contextlib
import io
import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from her import storage
from her.errors import HerError, require
from her.nn.actor import Actor
from her.spec import Entry


class Deployed(nn.Module):
    """What `Policy` does, in torch. It takes one batched tensor per entry of `self.entries`."""

    def __init__(self, actor: Actor, numbered_skills: bool) -> None:
        super().__init__()
        self.actor, spec = actor, actor.spec
        layout = spec.observations
        goals = layout.g + (() if spec.vocabulary else layout.ag) if actor.inputs.sees_goals else ()
        width = spec.task_goal_width
        skill = (
            Entry(("skill",), (), "int64", width)
            if numbered_skills
            else Entry(("skill",), (width,))
        )
        self._added = (skill,) if width else ()
        self.entries = list({e.name: e for e in layout.o + goals + self._added}.values())

    def forward(self, *tensors: Tensor) -> Tensor:
        given = {entry.name: tensor for entry, tensor in zip(self.entries, tensors, strict=True)}
        spec, rows = self.actor.spec, tensors[0].shape[0]

        def columns(entry: Entry) -> Tensor:
            if entry.name not in given:  # the policy does not look at it
                return torch.zeros(rows, entry.width, dtype=torch.float64)
            x = given[entry.name].reshape(rows, -1)
            return (
                x == entry.first_class + torch.arange(entry.classes) if entry.classes else x
            ).double()

        def join(entries: tuple[Entry, ...]) -> Tensor:
            parts = [columns(entry) for entry in entries]
            return torch.cat(parts, dim=1) if parts else torch.zeros(rows, 0, dtype=torch.float64)

        layout, actions = spec.observations, spec.actions
        o = join(layout.o).to(getattr(torch, spec.o_dtype))
        u = self.actor(o, join(layout.g + self._added), join(layout.ag))
        if actions.classes:
            return u[:, 0].long() + actions.first_class
        low, high = map(torch.from_numpy, actions.bounds)
        action = ((high + low) / 2 + (high - low) / 2 * u.double()).clamp(low, high)
        return action.to(getattr(torch, actions.dtype)).reshape(rows, *actions.shape)


def export_onnx(actor: Actor, path: Path, numbered_skills: bool) -> list[str]:
    """Write the file, and return the names of its inputs.

    What a task adds to `g` is the input `skill`: a skill's number, or else the columns themselves.
    """
    if path.suffix != ".onnx":
        raise HerError(f"{path} must end in .onnx.")
    require("onnxscript", "onnx")
    model = Deployed(actor, numbered_skills).eval()
    names = [entry.name for entry in model.entries]
    examples = [torch.ones(2, *e.shape, dtype=getattr(torch, e.dtype)) for e in model.entries]
    batch = {0: torch.export.Dim("batch")}
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            model,
            tuple(examples),
            input_names=names,
            output_names=["action"],
            dynamic_shapes=(tuple(batch for _ in examples),),
            dynamo=True,
        )
    assert program
    proto = program.model_proto
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    about = {"her_format": storage.FORMAT, "vocabulary": actor.spec.vocabulary}
    for key, value in about.items():
        proto.metadata_props.add(key=key, value=json.dumps(value))
    with storage.atomic(path) as file:
        file.write(proto.SerializeToString())
    return names
