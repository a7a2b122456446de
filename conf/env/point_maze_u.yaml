# @package _global_
env:
  preset: point_maze_u
  id: PointMaze_UMaze-v3
budget: {general: 30_000}
