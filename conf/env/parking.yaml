# @package _global_
env:
  preset: parking
  id: highway_env:parking-v0
  # The environment allows 500 steps, which a car that is lost spends far from any goal.
  max_path_length: 100
budget: {general: 80_000}
n_cycles: 50
# Steps are slow, so there is time for more updates.
n_batches: 150
n_step: 3
gamma: 0.95
noise_eps: 0.1
random_eps: 0.1
agent: {action_penalty: 0.01}
