"""A screen is a stack of these panes and widgets, from the header down to the prompt."""
