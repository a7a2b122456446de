# @package _global_
agent:
  name: es
  width: 16
  depth: 2
  population: 1
  pairs: 32
  pairs_per_job: 8
  evaluations: 1
  sigma: 0.1
  lr: 0.05
  reward_shift: 0.0
  rollout_length: null
  diversity: thompson
  embedding_states: 20
  length_scale: 1.0
  workers: 0
  address: null
budget: {general: 1_000_000}
n_cycles: 5
