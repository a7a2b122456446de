# @package _global_
defaults:
  - override /agent: es
env:
  preset: swimmer
  id: Swimmer-v5
agent: {depth: 0, pairs: 8, pairs_per_job: 4, lr: 0.05}
budget: {general: 1_000_000}
n_test_rollouts: 5
