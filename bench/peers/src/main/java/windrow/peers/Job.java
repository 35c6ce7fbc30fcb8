package windrow.peers;

import java.io.Serializable;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** What every peer does: read a topic to its end, and store each series' totals per window. */
record Job(String format, String brokers, String database, int threads, String topic, String table,
        long[] endOffsets) implements Serializable {
    static final long WINDOW_MS = 60_000;
    static final long GRACE_MS = 5_000;

    static Job describe(String format, String brokers, String database, int threads, String topic,
            String table) {
        try (KafkaConsumer<byte[], byte[]> consumer = consumer(brokers)) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream()
                    .map(info -> new TopicPartition(topic, info.partition())).toList();
            long[] ends = new long[partitions.size()];
            consumer.endOffsets(partitions).forEach((partition, end) -> ends[partition.partition()] = end);
            return new Job(format, brokers, database, threads, topic, table, ends);
        }
    }

    static Properties consumerSettings(String brokers) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", brokers);
        settings.put("max.poll.records", "5000");
        settings.put("auto.offset.reset", "earliest");
        // windrow leaves checksums unchecked too, as librdkafka does by default.
        settings.put("check.crcs", "false");
        settings.put("receive.buffer.bytes", "-1");
        // A fetch for partitions that have ended holds up the next one for those that have not.
        settings.put("fetch.max.wait.ms", "10");
        return settings;
    }

    static KafkaConsumer<byte[], byte[]> consumer(String brokers) {
        return new KafkaConsumer<>(consumerSettings(brokers), new ByteArrayDeserializer(),
                new ByteArrayDeserializer());
    }

    static long windowOf(long time) {
        return time - time % WINDOW_MS;
    }

    boolean isLast(int partition, long offset) {
        return offset + 1 == endOffsets[partition];
    }

    Parser newParser() {
        return switch (format) {
            case "dogstatsd" -> new StatsdParser();
            case "protobuf" -> new ProtobufParser();
            case "json" -> new JsonEventParser();
            default -> throw new IllegalArgumentException("no format is called " + format);
        };
    }
}
