"""This package keeps copies of written files, gathers the evidence on a thread's work, and repairs files."""
