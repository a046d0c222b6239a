# @package _global_
# The paper's own settings; in full, a job for a GPU. Those that differ by case are in conf/special.
case: {scheme: euler, bridge: false}
simulate: {paths: 100000, check_dt: false}
learn: {lags: [1], wall_features: false}
label: {anchors: 50000, draws: 1, neighbours: 2048, pool: 20000000, solver: published, steps: 5000}
exit:
  hidden: [256, 256, 256]
  activation: leaky_relu
  dropout: 0.2
  optimiser: adam
  rate: 0.005
  weight_decay: 1.0e-5
  epochs: 100
  steps: 1000000000  # the epochs decide
  batch: 65536
  replays: 0
  favour_walls: false
  favour_rare: false
generator:
  hidden: [128, 128]
  activation: tanh
  exit_activation: tanh
  step_hidden: []
  branches: 0
  optimiser: adam
  rate: 0.001
  label_steps: 5000
  label_batch: null  # all of them
  steps: 0
evaluate: {strict: false}
