# @package _global_
# A deterministic actor soon saturates here, and circles at full throttle.
defaults:
  - override /agent: sac
env:
  preset: parking
  id: highway_env:parking-v0
  # The environment allows 500 steps, which a car that is stuck would spend standing still.
  max_path_length: 60
budget: {general: 80_000}
n_cycles: 50
n_batches: 100
gamma: 0.95
replay_k: 3
real_goal_share: 0.2
agent: {lr: 1.0e-3}
