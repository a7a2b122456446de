# @package _global_
agent:
  name: ddpg
  actor_hidden: [128, 128, 128]
  critic_hidden: [128, 128]
  critic: auto
  layer_norm: true
  lr: 1.0e-3
  actor_every: 2
  targets_every: 2
  action_penalty: 0.3
