# @package _global_
label: {scale: [1.5, 3, 20]}
learn:
  chart:
    forward: {p_par: p * xi, p_perp: p * sqrt(1 - xi**2), r: r}
    inverse: [sqrt(p_par**2 + p_perp**2), p_par / sqrt(p_par**2 + p_perp**2), r]
