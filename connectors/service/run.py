"""Put a service together from its settings, and run it."""

import gc
from collections.abc import Callable
from contextlib import ExitStack, closing

from connectors.errors import UserError
from connectors.kafka.clients.choice import open_client
from connectors.kafka.follower import Follower
from connectors.kafka.group_share import GroupShare
from connectors.kafka.lease import Lease
from connectors.kafka.outbox import Outbox
from connectors.kafka.settings import ServiceSettings
from connectors.kafka.sources import WholeTopics
from connectors.kafka.topics import OutputTopic
from connectors.kafka.watcher import Watcher
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.learners.rehearsal import rehearse
from connectors.pipeline.monitors.status import Status
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.settings import DecodingSettings, ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from connectors.service.checkpoint import Checkpointer
from connectors.service.loop import Loop
from connectors.service.reporter import Reporter
from connectors.service.roles import LearningRole, Role, ScoringRole

_YOUNG_OBJECTS = 50_000  # more than a fetch makes; those are freed by their reference counts


def serve(
    settings: ServiceSettings,
    model: ModelSettings,
    pipeline: PipelineSettings,
    decoding: DecodingSettings,
    publish: Callable[[Status], object],
    stopping: Callable[[], bool],
) -> None:
    """Serve until `stopping` says so. It takes no signals or ports, so any thread will do."""
    if model.classifier and settings.role != "all":
        raise UserError("--classifier needs --role all: only Star-ELM has snapshots")
    client = open_client(settings.connection, settings.group_id)
    with ExitStack() as stack:
        servers = settings.connection.bootstrap_servers
        watcher = Watcher(client, servers, settings.inputs, _outputs(settings))
        stack.callback(watcher.close)
        outbox = stack.enter_context(closing(Outbox(client)))
        role: Role
        if settings.role == "scorer":
            follower = stack.enter_context(closing(Follower(client, settings.topics.model)))
            share = GroupShare(client, settings, watcher)
            role = ScoringRole(share, follower, watcher, outbox, pipeline)
        else:
            store = stack.enter_context(StateStore(settings.state_dir))
            restored = Pipeline(model, pipeline, store, monitors=True)
            lease = stack.enter_context(closing(Lease(client, settings)))
            topic = settings.topics.model if settings.role == "learner" else None
            checkpointer = Checkpointer(store, restored, watcher, outbox, lease, topic)
            stack.callback(checkpointer.close)
            source = WholeTopics(client, settings, watcher, checkpointer.positions)
            role = LearningRole(settings.role, source, restored, checkpointer, lease)
            lease.commit(checkpointer.positions.offsets)
            lease.start()
        stack.callback(role.source.close)
        decoder = Decoder(decoding, role.counts)
        watcher.start()  # last, so that a start that is refused creates no topic
        if not model.classifier:
            rehearse()
        _calm_the_collector()
        reporter = Reporter(role, decoder, publish)
        Loop(settings, role, decoder, watcher, outbox, reporter).run(stopping)


def _calm_the_collector() -> None:
    """By default it walks every module, and each fetch's records many times: 7% of the work."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


def _outputs(settings: ServiceSettings) -> list[OutputTopic]:
    topics = settings.topics
    if settings.role == "learner":
        outputs = [OutputTopic(topics.model, "--model-topic", compacted=True)]
    else:
        outputs = [OutputTopic(topics.predictions, "--predictions-topic")]
    if topics.dead_letter:
        outputs.append(OutputTopic(topics.dead_letter, "--dead-letter-topic"))
    return outputs
