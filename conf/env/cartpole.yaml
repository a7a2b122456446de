# @package _global_
defaults:
  - override /agent: reinforce
env:
  preset: cartpole
  id: CartPole-v1
budget: {general: 100_000}
