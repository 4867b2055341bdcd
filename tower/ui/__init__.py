"""This is the Textual interface. It draws the views that a Source streams, and sends requests back to it."""
