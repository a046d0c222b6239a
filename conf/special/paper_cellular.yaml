# @package _global_
case: {dt: 0.0005}
simulate: {paths: 200000}
label: {scale: [0.6, 3]}
