# The built-in runaway case, as one model over the electric field and the ion charge.
defaults:
  - runaway
  - _self_
vary: {E0: [0.0003, 0.0008], Z: [1, 3]}
checks:
  starts: [{maxwellian: 10}, {maxwellian: 10}, {maxwellian: 4}]
  times: [5, 20]
tolerance: {survival: 0.01, count_relative: 0.03, w1: 0.02}
