run: null
out: null
episodes: null
random: false
checkpoint: best
seed: 0
