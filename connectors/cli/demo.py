"""`stream-elm demo`."""

import os
import signal

import click

from connectors.cli.logs import start_logging
from connectors.cli.serve import catch_stop_signals
from connectors.errors import import_extra

INTERRUPTED = 130  # What a shell reports for Ctrl-C.


@click.command("demo", short_help="Watch the service lose three sensors, on an embedded broker.")
@click.option("--no-live", is_flag=True, help="Print plain lines, as without a terminal.")
def command(no_live: bool) -> None:
    """Run the service on an embedded Kafka broker and real data, beside a River forest.

    Labels come late, and half-way three attributes vanish. A second Star-ELM, which never merges,
    shows what the merge gains. It takes about half a minute, and listens only on loopback.
    """
    import_extra("confluent_kafka", "demo")
    # Nothing needs tidying yet, and the compiler can swallow a KeyboardInterrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    click.echo("Starting. The first run also compiles the learner, which takes some seconds.")
    start_logging("warning")

    from connectors.cli.demo_run import Demo
    from connectors.cli.demo_view import LiveView, PlainView, print_summary
    from connectors.cli.terminal import plain_console
    from connectors.pipeline.learners.rehearsal import rehearse

    rehearse()
    stopping = catch_stop_signals()
    console = plain_console()
    live = console.is_interactive and not (no_live or console.options.ascii_only)
    demo = Demo()
    with (LiveView if live else PlainView)(demo, console) as view:
        demo.run(view.update, stopping)
    if stopping():
        click.echo(f"Stopped after {demo.answered:,} events.")
        raise SystemExit(INTERRUPTED)
    print_summary(demo, console)
