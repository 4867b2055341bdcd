"""This package shows a thread's transcript: beside the tree, below it, or on a screen of its own."""
