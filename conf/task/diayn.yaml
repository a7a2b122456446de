# @package _global_
defaults:
  - override /agent: sac
task:
  name: diayn
  skills: 8
  inputs: []
  hidden: [64, 64]
  lr: 1.0e-3
agent:
  entropy_weight: 0.1
  learn_entropy: false
random_eps: 0.0
warmup_steps: 0
