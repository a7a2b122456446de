# @package _global_
defaults:
  - override /agent: es
env:
  preset: point_wall
  id: her/PointWall-v0
agent: {population: 5, pairs: 30, pairs_per_job: 30, length_scale: 2.0}
budget: {general: 5_000_000}
n_cycles: 10
