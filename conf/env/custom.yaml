# @package _global_
# Any environment, by env.id, with the defaults.
env:
  preset: custom
