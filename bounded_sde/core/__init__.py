"""What a problem is: equation, domain, starts, and the paths that answer it."""
