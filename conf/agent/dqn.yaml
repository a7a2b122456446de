# @package _global_
agent:
  name: dqn
  critic_hidden: [128, 128]
  layer_norm: true
  lr: 1.0e-3
  targets_every: 2
