# @package _global_
agent:
  name: reinforce
  hidden: [32, 32]
  lr: 1.0e-2
  baseline: true
  batch_steps: 1000
n_cycles: 10
