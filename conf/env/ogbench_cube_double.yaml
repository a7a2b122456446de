# @package _global_
defaults:
  - override /agent: gciql
env:
  preset: ogbench_cube_double
  id: ogbench:cube-double-v0
  # The goal is the cubes' positions, which the observation holds in units of 0.1 m.
  wrappers:
    - {name: "her.ext:GoalFromInfo", entries: [19, 20, 21, 28, 29, 30], radius: 0.57, tasks: 5}
dataset: cube-double-play-v0.npz
budget: {general: 30_000}
n_cycles: 600
agent: {cloning: 2.0}
