"""The tree of threads is drawn here: which lines are shown, in what order, and what each line looks like."""
