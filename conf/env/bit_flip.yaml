# @package _global_
defaults:
  - override /agent: dqn
env:
  preset: bit_flip
  id: her/BitFlip-v0
  kwargs: {bits: 20}
budget: {general: 20_000}
random_hold: 1
