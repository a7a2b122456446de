# @package _global_
defaults:
  - override /agent: es
env:
  preset: point_two_goals
  id: her/PointTwoGoals-v0
agent: {population: 5, pairs: 50, pairs_per_job: 50}
budget: {general: 500_000}
n_cycles: 10
