# @package _global_
task:
  name: language
  hindsight: heir
  encoder: gru
  width: 32
  replay_k: 2
  gate: 0.7
  instruction_key: instruction
  hindsight_key: hindsight_instruction
  vocabulary: null
  max_words: 16
