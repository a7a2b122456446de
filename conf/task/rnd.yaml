# @package _global_
defaults: [distance, custom, _self_]
task:
  name: rnd
  add_to: null
  weight: 0.5
  inputs: []
  hidden: [64, 64]
  lr: 1.0e-4
