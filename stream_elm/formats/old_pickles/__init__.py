"""Opens the pickles of releases 1.0 and 2.0, which pickled their live classes.

Those classes have since moved or changed, so opening such a pickle takes three steps:

1. `install` has put a stand-in at each old class's path. `pickle` fills these with the old state.
2. `pickle` hands the state to `__setstate__` of `StarELMClassifier` or `KDEThreshold`, which are
   still real. `is_old` tells it from the state of a newer pickle.
3. `classifier_document` or `threshold_document` turns it into plain data for the usual reader, and
   `user_attributes` gives the rest.

This package describes releases that will never change. It imports nothing else of `stream_elm`,
so that nothing there can break it.
"""

from stream_elm.formats.old_pickles.modules import install
from stream_elm.formats.old_pickles.states import (
    classifier_document,
    is_old,
    threshold_document,
    user_attributes,
)

__all__ = ["classifier_document", "install", "is_old", "threshold_document", "user_attributes"]
