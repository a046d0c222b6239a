# @package _global_
# Uncompiled, each start's thousands of steps would take longer than the training.
case:
  checks: {starts: [{maxwellian: 10}], times: [5, 10, 20]}
