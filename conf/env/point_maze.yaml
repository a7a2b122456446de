# @package _global_
env:
  preset: point_maze
  id: her/PointMaze-v0
budget: {general: 20_000}
n_cycles: 20
# For task=rnd.
task: {frequency: 4.0}
