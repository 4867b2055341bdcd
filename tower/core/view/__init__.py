"""This package holds the snapshots of a host, and the views that clients draw from them."""
