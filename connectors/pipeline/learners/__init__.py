"""The model as the pipeline sees it: Star-ELM, or a River classifier in its place."""
