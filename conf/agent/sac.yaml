# @package _global_
agent:
  name: sac
  actor_hidden: [64, 64, 64]
  critic_hidden: [64, 64]
  critic: auto
  layer_norm: true
  lr: 2.5e-3
  actor_every: 2
  targets_every: 2
  entropy_weight: 0.05
  learn_entropy: true
noise_eps: 0.0
