# @package _global_
defaults: [ddpg, _self_]
agent:
  name: td3
  target_noise: 0.2
  target_noise_clip: 0.5
