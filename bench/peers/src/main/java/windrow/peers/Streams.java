package windrow.peers;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams' Processor API, with no repartitioning: on a cached, logged store, or on a plain map. */
final class Streams {
    private final CompletableFuture<Void> done = new CompletableFuture<>();
    private final String group = "streams-" + UUID.randomUUID();
    private final AtomicLong unfinished;
    private final Job job;
    private final boolean onStore;

    private Streams(Job job, boolean onStore) {
        this.job = job;
        this.onStore = onStore;
        unfinished = new AtomicLong(Arrays.stream(job.endOffsets()).filter(end -> end > 0).count());
    }

    static void run(Job job, boolean onStore) throws Exception {
        new Streams(job, onStore).runToEnd();
    }

    private void runToEnd() throws Exception {
        Topology topology = new Topology()
                .addSource("kafka", new ByteArrayDeserializer(), new ByteArrayDeserializer(), job.topic())
                .addProcessor("aggregate", Task::new, "kafka");
        if (onStore) {
            topology.addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("cells"),
                    Serdes.Bytes(), Serdes.ByteArray()).withCachingEnabled(), "aggregate");
        }
        Properties settings = Job.consumerSettings(job.brokers());
        settings.put("application.id", group);
        settings.put("num.stream.threads", job.threads());
        settings.put("statestore.cache.max.bytes", Runtime.getRuntime().maxMemory() / 8);
        settings.put("buffered.records.per.partition", 20_000);
        // Threads that join late get their share at the next heartbeat.
        settings.put("heartbeat.interval.ms", 100);
        KafkaStreams streams = new KafkaStreams(topology, settings);
        streams.setUncaughtExceptionHandler(failure -> {
            done.completeExceptionally(failure);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        // Paused until every thread has its tasks, so that no rebalance falls in the timed span.
        streams.pause();
        streams.start();
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", job.brokers()))) {
            while (!done.isDone() && !isBalanced(admin)) Thread.sleep(20);
        }
        streams.resume();
        done.get();
        if (streams.close(Duration.ofSeconds(30))) streams.cleanUp();
    }

    private boolean isBalanced(Admin admin) throws Exception {
        if (admin.listGroups().all().get().stream().noneMatch(listed -> listed.groupId().equals(group))) {
            return false;
        }
        int share = job.endOffsets().length / job.threads();
        return admin.describeConsumerGroups(List.of(group)).all().get().get(group).members().stream()
                .filter(member -> member.assignment().topicPartitions().size() >= share)
                .count() == job.threads();
    }

    private final class Task implements Processor<byte[], byte[], Void, Void> {
        private ProcessorContext<Void, Void> context;
        private Aggregator aggregator;
        private long recordsLeft;

        @Override
        public void init(ProcessorContext<Void, Void> taskContext) {
            context = taskContext;
            recordsLeft = job.endOffsets()[context.taskId().partition()];
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            if (aggregator == null) {
                Marks.reading();
                aggregator = onStore ? new StoreAggregator(job, context.getStateStore("cells"))
                        : new PartitionMap(job);
            }
            aggregator.add(record.key(), record.value(), record.timestamp());
            if (--recordsLeft > 0) return;
            aggregator.finish();
            if (unfinished.decrementAndGet() == 0) done.complete(null);
        }
    }
}
