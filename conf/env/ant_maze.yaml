# @package _global_
# The settings that Plappert et al. 2018 published for HER. They were not tuned on this task.
defaults:
  - /recipe/paper
  - _self_
env:
  preset: ant_maze
  id: AntMaze_UMaze-v5
budget: {general: 5_000_000, paper: 5_000_000}
