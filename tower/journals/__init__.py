"""This package is the runtime of the programs that write tower's own journal: `tower run`, and any on the SDK."""
