# @package _global_
defaults:
  - override /task: language
env:
  preset: language_reach
  id: her/LanguageReach-v0
task: {gate: 0.9}
budget: {general: 60_000}
