"""Small environments that train in seconds. Importing this package registers them."""

import gymnasium as gym

gym.register("her/BitFlip-v0", f"{__name__}.bit_flip:BitFlip")
gym.register(
    "her/Point-v0",
    f"{__name__}.point:Point",
    max_episode_steps=30,
    vector_entry_point=f"{__name__}.points:Points",
)
gym.register("her/PointMaze-v0", f"{__name__}.point:PointMaze", max_episode_steps=100)
gym.register("her/Labyrinth-v0", f"{__name__}.labyrinth:Labyrinth", max_episode_steps=200)
gym.register("her/PixelPoint-v0", f"{__name__}.pictured:PixelPoint", max_episode_steps=20)
gym.register("her/PictureGoals-v0", f"{__name__}.pictured:PictureGoals", max_episode_steps=20)
gym.register("her/PointWall-v0", f"{__name__}.point_targets:PointWall", max_episode_steps=50)
gym.register("her/PointTwoGoals-v0", f"{__name__}.point_targets:TwoGoals", max_episode_steps=20)
gym.register("her/LanguageReach-v0", f"{__name__}.language:LanguageReach", max_episode_steps=12)
gym.register("her/Pucks-v0", f"{__name__}.pucks:Pucks")
