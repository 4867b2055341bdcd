"""This package declares what can be typed. Each command imports its module only when it runs, to start fast."""
