# @package _global_
defaults:
  - override /agent: gciql
env:
  preset: ogbench_cube
  id: ogbench:cube-single-v0
  # The cube's position, which the observation holds in units of 0.1 m.
  wrappers:
    - {name: "her.ext:GoalFromInfo", entries: [19, 20, 21], radius: 0.4, tasks: 5}
dataset: cube-single-play-v0.npz
budget: {general: 100_000}
n_cycles: 500
agent: {cloning: 1.0}
