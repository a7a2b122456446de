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
# Matching words to objects takes wider networks and more episodes per update than vector goals do.
agent:
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
  lr: 1.5e-3
n_batches: 25
n_cycles: 50
