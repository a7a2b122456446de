# @package _global_
env:
  preset: parking
  id: highway_env:parking-v0
budget: {general: 40_000}
n_cycles: 50
