# format: 2
symmetry:
- observation:
    reflect: {0: 0.06040245}
  goal:
    reflect: {0: 0.06040245}
  action:
    negate: [0]
translations: []
