# The same devices. A fast one slows to a third for a while, and each is now and then at half speed.
defaults: [eight_mixed, _self_]
slowdowns:
  - {device: 1, factor: 0.33, start: 5 s, end: 15 s}
stalls: {every: 40 s, lasting: 3 s, factor: 0.5}
