# @package _global_
env:
  preset: hand_reach
  id: HandReach-v3
budget: {general: 400_000}
n_cycles: 100
