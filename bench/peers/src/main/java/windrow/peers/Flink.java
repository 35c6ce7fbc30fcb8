package windrow.peers;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** What both Flink jobs share: a local cluster with heap state, object reuse and no checkpoints. */
final class Flink {
    static <T> DataStream<T> read(Job job, KafkaRecordDeserializationSchema<T> schema,
            WatermarkStrategy<T> watermarks) {
        StreamExecutionEnvironment cluster = StreamExecutionEnvironment.createLocalEnvironment(job.threads());
        cluster.getConfig().enableObjectReuse();
        KafkaSource<T> source = KafkaSource.<T>builder()
                .setProperties(Job.consumerSettings(job.brokers()))
                .setTopics(job.topic())
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setDeserializer(schema)
                .build();
        return cluster.fromSource(source, watermarks, "kafka");
    }
}
