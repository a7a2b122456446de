# @package _global_
task:
  name: custom
  target: null
  kwargs: {}
