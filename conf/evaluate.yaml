run: null
pretrained: null
checkpoint: best
member: null
episodes: 100
seed: 0
render: false
video: null
video_episodes: 5
json: false
skill: all
shuffle_instructions: false
env:
  id: null
  kwargs: {}
  max_path_length: null
