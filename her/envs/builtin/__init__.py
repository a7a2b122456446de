"""Small environments that train in seconds. Importing this package registers them."""

import gymnasium as gym

gym.register("her/BitFlip-v0", f"{__name__}.bit_flip:BitFlip")
