"""A policy as one C99 file: its sizes and tables, followed by the code in `c_policy.c`."""

import math
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from her.core.errors import HerError
from her.core.observations import Entry
from her.nn.actor import Actor
from her.nn.mlp import MLP
from her.store import archive
from her.system.files import atomic

CODE = Path(__file__).with_name("c_policy.c")
ACTIVATIONS = {
    "relu": "((x) < 0 ? 0 : (x))",
    "tanh": "tanhf(x)",
    "elu": "((x) > 0 ? (x) : expm1f(x))",
    "silu": "((x) / (1 + expf(-(x))))",
    "gelu": "((x) * (1 + erff((x) * 0.70710678f)) / 2)",
}
INTRODUCTION = """\
/* A policy that `her export` wrote. It is C99, needs only libm, and allocates nothing.

{arguments}

   Arrays are flat, in row-major order. An argument of size 0 may be NULL. If an input is NaN or
   infinite, the action is the idle one. Hold each action for HER_ACTION_REPEAT steps.

   For the declarations alone, define HER_DECLARATIONS_ONLY and include this file. */
"""
DECLARATIONS = """\
void her_act(const double *observation, const double *achieved_goal, const double *desired_goal,
             double *action);"""
DECLARATIONS_WITH_MEMORY = """\
/* This policy remembers earlier steps. Call her_reset before the first, and as episodes begin.
   Give it the action that the robot is still following, or NULL if the robot is at rest. */
typedef struct {{
    int running;
    float u[HER_ACTION_SIZE];
    double past[{size}];
}} her_state;

void her_reset(her_state *state, const double *last_action);
void her_step(her_state *state, const double *observation, const double *achieved_goal,
              const double *desired_goal, double *action);"""


def export_c(actor: Actor, path: Path) -> None:
    net, spec, arguments = _plain_network(actor), actor.spec, _arguments(actor)
    sizes = {name: sum(map(_size, entries)) for name, entries in arguments.items()}
    sizes["action"] = math.prod(spec.actions.shape)
    past = max(1, math.prod(spec.past_shape))
    declarations = DECLARATIONS_WITH_MEMORY.format(size=past) if spec.has_memory else DECLARATIONS
    parts = [
        INTRODUCTION.format(arguments="\n".join(_described(arguments))),
        _macros(
            FORMAT=archive.FORMAT,
            **{f"{name.upper()}_SIZE": size for name, size in sizes.items()},
            ACTION_REPEAT=int(spec.action_repeat),
        ),
        f'\n#ifdef __cplusplus\nextern "C" {{\n#endif\n{declarations}',
        "#ifdef __cplusplus\n}\n#endif\n\n#ifndef HER_DECLARATIONS_ONLY\n#include <math.h>\n",
        *_reading(actor, arguments),
        *_inputs(actor),
        *_waypoints(actor),
        *_actions(actor),
        *_memory(actor),
        *_network(net, actor.net.description["activation"]),
        f"\n{CODE.read_text()}#endif\n",
    ]
    with atomic(path) as file:
        file.write("\n".join(parts).encode("ascii"))


def _plain_network(actor: Actor) -> MLP:
    spec, net = actor.spec, actor.net.as_mlp()
    obstacles = {
        "it reads images": spec.observations.images,
        "env.goal maps its goals": spec.goal_map,
        "it places several objects in turn": spec.objects,
        "it reads sentences": spec.vocabulary,
        "it takes a skill, or other columns that its task adds to the goal": spec.task_goal_width,
        "its goals go through an encoder": not actor.encoder.passes_through,
        "its network is no plain MLP": not (net and net.plain_parameters()),
    }
    for cause in filter(obstacles.get, obstacles):
        fix = "Load it with her.load_policy" if spec.has_memory else "Export it as F.onnx"
        raise HerError(f"This policy cannot be written as C: {cause}. {fix} instead.")
    assert net
    return net


def _arguments(actor: Actor) -> dict[str, tuple[Entry, ...]]:
    """The entries in each argument of `her_act`. A goal that the policy does not see has none."""
    layout, inputs = actor.spec.observations, actor.inputs
    return {
        "observation": layout.o,
        "achieved_goal": layout.ag if inputs.sees_goals and inputs.sees_achieved else (),
        "desired_goal": layout.g if inputs.sees_goals else (),
    }


def _size(entry: Entry) -> int:
    return math.prod(entry.shape)


def _described(arguments: dict[str, tuple[Entry, ...]]) -> Iterator[str]:
    """Keys are percent-encoded, so that none can end the comment."""
    for name, entries in arguments.items():
        start = 0
        for entry in entries:
            key = quote(entry.name, safe=" ", errors="replace")
            yield f'   {name}[{start}] to [{start + _size(entry) - 1}]: the entry "{key}"'
            start += _size(entry)


def _reading(actor: Actor, arguments: dict[str, tuple[Entry, ...]]) -> Iterator[str]:
    """For each column of o, ag and g: its argument, its place there, and any one-hot class."""
    spec, columns = actor.spec, list[tuple[int, int, bool, int]]()
    widths = spec.o_width, spec.ag_width, spec.g_width
    for argument, (entries, width) in enumerate(zip(arguments.values(), widths, strict=True)):
        start = 0
        for entry in entries:
            places = [0] * entry.classes or entry.newest or range(entry.width)
            columns += [
                (argument, start + place, bool(entry.classes), entry.first_class + i)
                for i, place in enumerate(places)
            ]
            start += _size(entry)
        columns += [] if entries else [(-1, 0, False, 0)] * width
    sources, indices, is_class, classes = np.transpose(columns)
    state_type = "float" if spec.o_dtype == "float32" else "double"
    yield _macros(STATE=spec.o_width, STATE_TYPE=state_type, GOAL=spec.ag_width, SEEN=sum(widths))
    yield _array("short", "argument", sources)
    yield _array("short", "index", indices)
    yield _array("char", "is_class", is_class)
    yield _array("double", "class", classes * is_class)


def _inputs(actor: Actor) -> Iterator[str]:
    """Each input is one column minus another, or minus the zero that follows them all."""
    inputs, described = actor.inputs, actor.inputs.description
    plus, minus = inputs.as_differences()
    raw_clip = described["raw_clip"]
    yield _macros(CLIP=_literal(described["clip"]), RAW_CLIP=_literal(raw_clip or math.inf))
    yield _array("int", "plus", plus)
    yield _array("int", "minus", minus)
    yield _array("double", "mean", inputs.normalizer.mean.numpy())
    yield _array("double", "std", inputs.normalizer.std.numpy())


def _waypoints(actor: Actor) -> Iterator[str]:
    waypoints = actor.waypoints
    yield _macros(MARKERS=len(waypoints.markers) if waypoints else 0)
    if waypoints:
        tables = waypoints.to_state()
        yield _macros(NODES=len(waypoints.nodes), RADIUS=_literal(tables.pop("radius")))
        for name, values in tables.items():
            yield _array("double" if values.dtype.kind == "f" else "short", name, values)


def _actions(actor: Actor) -> Iterator[str]:
    actions = actor.spec.actions
    yield _macros(CHOICES=int(actions.classes), SQUASH=int(actor.squash))
    if actions.classes:
        yield _array("double", "choices", actions.choices)
    else:
        yield _array("double", "low", actions.low)
        yield _array("double", "high", actions.high)


def _memory(actor: Actor) -> Iterator[str]:
    spec, actions = actor.spec, actor.spec.actions
    decisions, width = map(int, spec.past_shape)
    yield _macros(MEMORY=int(spec.has_memory), DECISION=width, PAST=decisions * width)
    if spec.has_memory:
        changes = actions.max_u_change if actions.max_change else [math.inf] * actions.width
        yield _macros(U=actions.width)
        yield _array("float", "idle_u", actions.idle_u)
        yield _array("double", "max_change", changes)
    else:
        yield _array("double", "idle", actions.idle)


def _network(net: MLP, activation: str) -> Iterator[str]:
    weights = [
        parameter.detach().numpy().ravel()
        for i, layer in enumerate(net.layers)
        for module in (layer, *net.norms[i : i + 1])
        for parameter in module.parameters()
    ]
    yield _macros(LAYERS=len(net.layers), WIDEST=max(net.sizes), LAYER_NORM=int(bool(net.norms)))
    yield f"#define HER_ACTIVATE(x) {ACTIVATIONS[activation]}"
    yield _array("int", "sizes", net.sizes)
    yield _array("float", "weights", np.concatenate(weights))


def _macros(**values: int | str) -> str:
    return "\n".join(f"#define HER_{name} {value}" for name, value in values.items())


def _array(kind: str, name: str, values: Any) -> str:
    """Only numbers are written, whatever a policy file holds."""
    numbers = np.ravel(values).astype(float).tolist()
    if kind == "float":
        texts = [f"{x:.8e}f" for x in numbers]  # nine digits give a float back exactly
    else:
        texts = [_literal(x) if kind == "double" else str(int(x)) for x in numbers]
    body = textwrap.indent(textwrap.fill(", ".join(texts), 96, break_on_hyphens=False), "    ")
    return f"static const {kind} her_{name}[] = {{\n{body}\n}};"


def _literal(x: float) -> str:
    return repr(float(x)).replace("inf", "HUGE_VAL")
