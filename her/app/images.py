"""From settings to the reading of a problem's images."""

import numpy as np

from her.app.problem import Problem
from her.core.errors import HerError
from her.core.spec import Entry
from her.nn.encoders import Encoder
from her.nn.inputs import Inputs
from her.nn.vision import SAMPLE, Vision

RELATED = 0.1  # the least correlation between the changes of neighbouring pixels in a picture


def sees_achieved_goal(problem: Problem) -> bool:
    given, env = problem.settings.sees_achieved_goal, problem.env
    if given != "auto":
        return given
    return not (env.has_wrapper_attr(name := "hides_achieved_goal") and env.get_wrapper_attr(name))


def with_vision(problem: Problem, inputs: Inputs, goal_encoder: Encoder) -> Encoder:
    given = problem.settings
    if not problem.spec.observations.images:
        return goal_encoder
    choice = {"name": given.image_encoder.name, **given.image_encoder.given}
    shift = None if given.image_shift == "auto" else given.image_shift
    vision = Vision(problem.spec, inputs, goal_encoder, choice, shift)
    vision.fit(problem.play.before, problem.play.goals)
    return vision


def check_image_goals(problem: Problem) -> None:
    given = problem.settings
    need_points = {
        "planner=graph": given.planner == "graph",
        f"curriculum={given.curriculum.name}": given.curriculum.name not in ("auto", "none"),
        "goal_noise": given.goal_noise > 0,
        "ignored_goal_entries": bool(given.ignored_goal_entries),
    }
    for setting, is_set in need_points.items():
        if is_set and problem.spec.observations.goals_are_images:
            raise HerError(
                f"{setting} needs goals that are points, and these are images. Leave it out."
            )
    if given.planner == "graph" and not sees_achieved_goal(problem):
        raise HerError("planner=graph reads the achieved goal. Add sees_achieved_goal=true.")


def pixels_are_unrelated(problem: Problem) -> bool:
    """Whether, in every image that changes in random play, each pixel does so on its own."""
    play, correlations = problem.play, []
    for part in ("o", "ag"):
        for entry, columns in problem.spec.observations.image_columns(part):
            keys = (
                getattr(seen, part)[:SAMPLE, columns.start] for seen in (play.before, play.steps)
            )
            change = np.subtract(*map(entry.frames, keys), dtype=np.float32)
            across = np.sum(change[..., 1:] * change[..., :-1])
            down = np.sum(change[..., 1:, :] * change[..., :-1, :])
            if change.any():
                correlations.append((across + down) / 2 / np.sum(change**2))
    return max(correlations, default=1) < RELATED


def describe_image(entry: Entry) -> str:
    channels, height, width = entry.frame_shape
    order = "last" if entry.sides[1] < -1 else "first"
    colours = "one channel" if channels == 1 else f"{channels} channels, {order}"
    stack = f"; the last {entry.stack} frames are stacked" * (entry.stack > 1)
    return f"{height} high and {width} wide, {colours}, {entry.dtype}{stack}"
