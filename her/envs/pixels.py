"""A wrapper that replaces an environment's state by a picture of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from her.core.errors import HerError, describe
from her.envs.make import Env
from her.envs.rendering import opengl_advice, prepare_offscreen
from her.envs.spaces import Keys

KEY = "pixels"
MIN_SIDE = 16  # of what a run takes for an image


class Pixels(gym.ObservationWrapper[Any, Any, Any]):
    """The observation is a dictionary with `pixels`, the two goals, and the keys in `keep`."""

    hides_achieved_goal = True

    def __init__(
        self, env: Env, size: int = 48, grey: bool = False, keep: Sequence[str] = ()
    ) -> None:
        super().__init__(env)
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise HerError("its environment cannot render, as its render_modes lack 'rgb_array'")
        if not isinstance(size, int) or size < MIN_SIDE:
            raise HerError(f"size must be a whole number of at least {MIN_SIDE}")
        keep = [keep] if isinstance(keep, str) else keep
        prepare_offscreen()
        self._made_to_render = env.render_mode == "rgb_array"
        env.unwrapped.render_mode = "rgb_array"
        parts = getattr(env.observation_space, "spaces", {})
        parts = parts if isinstance(parts, Mapping) else {}
        if missing := [key for key in keep if key not in parts]:
            raise HerError(f"the observation has no key '{missing[0]}' to keep")
        self._kept = [key for key in parts if key in (Keys.goal, Keys.achieved, *keep)]
        self._size, self._mode = (size, size), "L" if grey else "RGB"
        picture = gym.spaces.Box(0, 255, (size, size) if grey else (size, size, 3), np.uint8)
        self.observation_space = gym.spaces.Dict({k: parts[k] for k in self._kept} | {KEY: picture})

    def observation(self, observation: Any) -> dict[str, Any]:
        try:
            image = Image.fromarray(np.asarray(self.env.render()))
        except Exception as error:
            fix = "Make the environment with render_mode='rgb_array'."
            fix = opengl_advice() if self._made_to_render else fix
            raise HerError(f"Rendering failed: {describe(error)}. {fix}") from error
        small = image.convert(self._mode).resize(self._size, Image.Resampling.BOX)
        return {key: observation[key] for key in self._kept} | {KEY: np.asarray(small)}
