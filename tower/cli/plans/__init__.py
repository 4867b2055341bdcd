"""These modules are `tower run`, and `tower report` on a plan."""
