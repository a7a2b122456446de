# @package _global_
env:
  preset: point
  id: her/Point-v0
budget: {general: 10_000}
n_cycles: 10
# For task=distance.
task: {entries: [0, 1], point: [0.5, 0.5]}
