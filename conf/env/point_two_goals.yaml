# @package _global_
defaults:
  - override /agent: es
env:
  preset: point_two_goals
  id: her/PointTwoGoals-v0
agent: {population: 5, pairs: 30, pairs_per_job: 30, lr: 0.02, sigma: 0.05}
budget: {general: 600_000}
n_cycles: 10
