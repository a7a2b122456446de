# @package _global_
# Any environment, by env.id, with the general settings.
defaults:
  - override /agent: auto
env:
  preset: custom
