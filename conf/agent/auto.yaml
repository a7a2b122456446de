# @package _global_
# ddpg for continuous actions, and dqn for discrete ones.
defaults: [ddpg, _self_]
agent:
  name: auto
