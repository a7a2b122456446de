# @package _global_
env:
  preset: panda_push
  id: panda_gym:PandaPush-v3
budget: {general: 70_000}
