"""Star-ELM on raw events, whole and with each of its parts switched off."""

from collections.abc import Callable
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.events_streams import Stream
from stream_elm.experts import newton
from stream_elm.experts.trees import Trees
from stream_elm.rows import forms, survey
from stream_elm.serving import Model
from stream_elm.training import rebuild, window

FRAMES_A_DELAY = 50  # Rows are taken by frames, which makes a label up to 2% later than stated.


def star_elm(stream: Stream, history: bool = True) -> np.ndarray:
    """Each class's calibrated probability for the second half of the stream."""
    model = Model.new(seed=1, nominal=stream.ids, label_delay=stream.delay, history=history)
    rows, labels = model.reader.frame(stream.rows), stream.labels.tolist()
    chances = np.zeros((rows.size, stream.n_classes))
    step = max(1, stream.delay // FRAMES_A_DELAY)
    for start in range(0, rows.size, step):
        stop = min(start + step, rows.size)
        frame = rows.part(start, stop)
        model.observe_and_hold(frame)
        if stop > stream.half:
            answers = model.answer(frame)
            chances[start:stop, answers.classes] = answers.probabilities
        first, last = (max(0, end - stream.delay) for end in (start, stop))
        if last:
            model.learn(rows.part(first, last), labels[first:last])
    return chances[stream.half :]


def _changed(module: object, name: str, value: object) -> Callable[[Stream], np.ndarray]:
    def run(stream: Stream) -> np.ndarray:
        with mock.patch.object(module, name, value):
            return star_elm(stream)

    return run


def _without_columns(*dropped: int) -> Callable[[Stream], np.ndarray]:
    """The tables are still kept, so these runs do not show what the part costs."""
    deserving = survey._deserving

    def fewer(tally, *arguments):
        chosen = deserving(tally, *arguments)
        return chosen[~np.isin(tally.features[chosen] & forms.FORM, dropped)]

    return _changed(survey, "_deserving", fewer)


def _without_times(stream: Stream) -> np.ndarray:
    return star_elm(replace(stream, rows=stream.rows.drop(columns="time", errors="ignore")))


WITHOUT = {
    "No history": lambda stream: star_elm(stream, history=False),
    "No profiles": _without_columns(forms.PROFILE, forms.DEVIATION),
    "No deviations": _without_columns(forms.DEVIATION),
    "No wide model": _without_columns(forms.WIDE),
    "No times": _without_times,
    "No trees": _changed(Trees, "rebuilt", lambda data: Trees.untrained(data.basis)),
    "No logistic head or trees": _changed(rebuild, "_wants_logits", lambda *_: False),
    "No nodes in that head": _changed(newton, "MOST_NODES", 1),
    "No long window": _changed(window, "SAMPLE_SPAN", 4_096),
}
