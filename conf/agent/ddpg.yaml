# @package _global_
agent:
  name: ddpg
  actor_hidden: [64, 64, 64]
  critic_hidden: [64, 64]
  critic: auto
  layer_norm: true
  lr: 2.5e-3
  actor_every: 2
  targets_every: 2
  action_penalty: 0.3
