# @package _global_
# Seconds, for a first look. The verdict is reported, and does not set the exit status.
simulate: {paths: 20000, compile: false}
learn: {distil: false}
label: {anchors: 512, draws: 8, pool: 100000}
exit: {steps: 400, batch: 2048, replays: 0}
generator: {label_steps: 100, label_batch: 1024, steps: 200, batch: 1024, rate: 0.01}
evaluate: {paths: 5000, strict: false}
