# @package _global_
defaults:
  - _ogbench_pointmaze
  - _self_
env:
  preset: ogbench_pointmaze_large
  id: ogbench:pointmaze-large-v0
dataset: pointmaze-large-navigate-v0.npz
