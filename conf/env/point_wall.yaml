# @package _global_
defaults:
  - override /agent: es
env:
  preset: point_wall
  id: her/PointWall-v0
# Members can differ in their actions without leaving the wall, but hardly in where they end.
agent: {population: 5, pairs: 30, pairs_per_job: 30, diversity: 0.5, embedding: final_state}
budget: {general: 3_000_000}
n_cycles: 10
