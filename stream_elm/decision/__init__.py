"""Turns logits into decisions, by a threshold that follows the densities of the classes' scores."""
