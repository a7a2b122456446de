# @package _global_
env:
  preset: parking
  id: highway_env:parking-v0
  max_path_length: 100
budget: {general: 40_000}
n_cycles: 50
agent: {action_penalty: 0.01}
