# @package _global_
# Published runs take tens of millions of steps, on 19 ranks.
defaults:
  - override /recipe: paper
env:
  preset: hand_block
  id: HandManipulateBlock-v1
budget: {general: 38_000_000, paper: 38_000_000}
