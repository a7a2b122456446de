# @package _global_
defaults:
  - _ogbench_pointmaze
  - _self_
env:
  preset: ogbench_pointmaze_medium
  id: ogbench:pointmaze-medium-v0
dataset: pointmaze-medium-navigate-v0.npz
