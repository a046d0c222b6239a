# @package _global_
case: {dt: 0.0005}
label: {scale: 3}
