"""Each user has one daemon on each host. This package holds its socket and connects the other packages."""
