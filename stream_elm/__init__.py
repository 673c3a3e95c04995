"""A streaming classifier that keeps working when attributes vanish, appear or drift."""

from stream_elm.classifier import StarELMClassifier
from stream_elm.storage import load, save

__all__ = ["StarELMClassifier", "load", "save"]
