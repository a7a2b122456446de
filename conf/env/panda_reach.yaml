# @package _global_
env:
  preset: panda_reach
  id: panda_gym:PandaReach-v3
budget: {general: 5000}
n_cycles: 10
