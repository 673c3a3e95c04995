"""Moved to the learner."""

from stream_elm.serving import rehearse

__all__ = ["rehearse"]
