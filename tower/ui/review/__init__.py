"""This package shows the evidence on threads' work: as a page of text, and as the parts of the review screen."""
