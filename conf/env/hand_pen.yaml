# @package _global_
# Published runs take tens of millions of steps, on 19 ranks.
defaults:
  - /recipe/paper
  - _self_
env:
  preset: hand_pen
  id: HandManipulatePen-v1
budget: {general: 38_000_000, paper: 38_000_000}
