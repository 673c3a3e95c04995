"""A `stream-elm` process of its own, with the part of Popen's interface that the tests use."""

import multiprocessing
import os

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded"])


def _run(arguments, log_path):
    from connectors.cli.main import main

    with log_path.open("ab") as log:
        for standard in (1, 2):
            os.dup2(log.fileno(), standard)
    main(arguments)


class Forked:
    def __init__(self, arguments, log_path):
        self._process = _CONTEXT.Process(target=_run, args=(arguments, log_path), daemon=True)
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, "the process does not end"
        return self.poll()
