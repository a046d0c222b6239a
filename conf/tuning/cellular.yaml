# @package _global_
# The flow winds a start into a spiral, which takes more and gentler training than most cases.
exit: {steps: 10000}
generator: {steps: 5000, label_steps: 2000, rate: 0.004}
