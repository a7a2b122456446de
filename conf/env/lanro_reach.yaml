# @package _global_
defaults:
  - override /task: language
env:
  preset: lanro_reach
  id: her.envs.lanro:PandaNLReach2HI-v0
budget: {general: 400_000}
n_cycles: 100
