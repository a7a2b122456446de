# @package _global_
env:
  preset: point_maze
  id: her/PointMaze-v0
budget: {general: 20_000}
n_cycles: 20
# This preset shows what plain exploration and task=rnd can do.
planner: none
curriculum: none
random_hold: 3
replay_strategy: future
# For task=rnd.
task: {frequency: 4.0}
