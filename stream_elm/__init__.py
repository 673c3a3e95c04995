"""A streaming classifier that keeps working when attributes vanish, appear or drift."""

from stream_elm.classifier import StarELMClassifier
from stream_elm.storage import load, save
from stream_elm.threshold import KDEThreshold

__all__ = ["KDEThreshold", "StarELMClassifier", "load", "save"]
