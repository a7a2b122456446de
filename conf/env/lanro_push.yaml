# @package _global_
defaults:
  - override /task: language
env:
  preset: lanro_push
  id: her.envs.lanro:PandaNLPush2HI-v0
budget: {general: 2_000_000}
n_cycles: 100
