# Every setting and its default. docs/configuration.md explains them.
defaults:
  - _self_
  - case: brownian
  - optional tuning: ${case}
  - preset: default
  - optional special: ${preset}_${case}

seed: 0
device: auto
out: null
store: outputs/store
model: null
shards: 1
shard: null

simulate:
  paths: null
  compile: auto
  check_dt: true

learn:
  variant: hybrid
  lags: auto
  wall_features: true
  chart: null
  distil: true

label:
  anchors: 2048
  draws: 16
  neighbours: null
  pool: 1000000
  solver: angle
  steps: 5
  scale: null

exit:
  hidden: [47, 47, 47]
  activation: silu
  optimiser: soap
  rate: 0.01
  weight_decay: 0
  dropout: 0
  steps: 12000
  epochs: 30
  batch: 2048
  pairs: null
  replays: 8
  favour_walls: false
  favour_rare: false

generator:
  hidden: [31, 31, 31]
  activation: silu
  branches: 5
  optimiser: soap
  rate: 0.02
  weight_decay: 0
  label_steps: 300
  label_batch: 1024
  steps: 5000
  epochs: 30
  batch: 2048
  step_hidden: []
  exit_hidden: []
  exit_activation: silu

generate:
  paths: null
  times: null
  start: null
  params: null
  extrapolate: false
  export: []

evaluate:
  paths: null
  strict: true

hydra:
  output_subdir: null
  job:
    chdir: false
