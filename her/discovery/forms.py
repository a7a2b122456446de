"""Symmetries as settings, which a run stores and a preset takes, and as transforms to test."""

import itertools

import numpy as np

from her.core.data import State
from her.discovery.axes import Axis
from her.discovery.steps import Steps
from her.replay.symmetry import Symmetry, Transform, Translation

SHIFT = 0.15  # the largest translation, as a share of the range of starts and goals


def mirror_setting(transform: Transform, steps: Steps) -> State:
    ends = 0, steps.o_width, steps.width, len(transform.order)
    parts = (_one_vector(transform.part(*bounds)) for bounds in itertools.pairwise(ends))
    return dict(zip(("observation", "goal", "action"), parts, strict=True))


def _one_vector(transform: Transform) -> State:
    setting: State = {"reflect": {}, "negate": [], "swap": []}
    for i, j in enumerate(transform.order.tolist()):
        scale, offset = float(transform.scale[i]), float(transform.offset[i])
        if i < j:
            units = [] if (scale, offset) == (1, 0) else [_short(scale), _short(offset)]
            setting["swap"].append([i, j, *units])
        elif i == j and scale < 0 and offset:
            setting["reflect"][i] = _short(offset / 2)
        elif i == j and scale < 0:
            setting["negate"].append(i)
    return {key: value for key, value in setting.items() if value}


def translation_setting(axis: Axis, steps: Steps) -> State:
    rates = zip(axis.entries.tolist(), axis.slope.tolist(), strict=True)
    moved = {entry: _short(rate) for entry, rate in rates if abs(rate) > 1e-9}
    return {
        "observation": {i: rate for i, rate in moved.items() if i < steps.o_width},
        "goal": {i - steps.o_width: rate for i, rate in moved.items() if i >= steps.o_width},
        "most": _short(SHIFT * float(np.ptp(steps.places_of(axis.anchor)))),
    }


def _short(number: float) -> float:
    return float(f"{number:.7g}")


def from_setting(setting: State, widths: tuple[int, int, int]) -> Symmetry | Translation:
    return Translation(**setting) if "most" in setting else Symmetry.from_setting(setting, widths)


def transforms(symmetry: Symmetry | Translation, widths: tuple[int, int, int]) -> list[Transform]:
    """What must hold if `symmetry` does: a mirror itself, or the largest shift either way."""
    o_width, g_width, u_width = widths
    if isinstance(symmetry, Translation):
        rates = np.concatenate([*symmetry.rates(o_width, g_width), np.zeros(u_width)])
        same = Transform.identity(len(rates))
        return [Transform(same.order, same.scale, sign * symmetry.most * rates) for sign in (1, -1)]
    return [Transform.side_by_side(symmetry.observation, symmetry.goal, symmetry.action)]
