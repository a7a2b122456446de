# @package _global_
defaults:
  - override /agent: es
env:
  preset: point_wall
  id: her/PointWall-v0
agent: {population: 5, pairs: 50, pairs_per_job: 50}
budget: {general: 2_500_000}
n_cycles: 10
