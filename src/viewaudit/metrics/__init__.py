"""Image, distribution and shape metrics, and the named protocols that fix their choices."""
