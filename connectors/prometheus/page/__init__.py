"""The status page: is the service working, is it any good, and what happened lately."""
