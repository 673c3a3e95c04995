"""Everything that touches the outside. Internal: the command line is the public face."""
