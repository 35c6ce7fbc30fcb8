package windrow.peers;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** A map per partition, chained to the source: no shuffle, no serialisation, no managed state. */
public final class FlinkTuned {
    static void run(Job job) throws Exception {
        DataStream<Raw> records = Flink.read(job, new Wrap(), WatermarkStrategy.noWatermarks());
        records.sinkTo(new Aggregate(job));
        records.getExecutionEnvironment().execute();
    }

    public static final class Raw {
        public byte[] key, value;
        public int partition;
        public long offset;
    }

    private static final class Wrap implements KafkaRecordDeserializationSchema<Raw> {
        private transient Raw raw;

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Raw> out) {
            if (raw == null) raw = new Raw();
            raw.key = record.key();
            raw.value = record.value();
            raw.partition = record.partition();
            raw.offset = record.offset();
            out.collect(raw);
        }

        @Override
        public TypeInformation<Raw> getProducedType() {
            return TypeInformation.of(Raw.class);
        }
    }

    private record Aggregate(Job job) implements Sink<Raw> {
        @Override
        public SinkWriter<Raw> createWriter(WriterInitContext context) {
            return new Writer(job, new PartitionMap[job.endOffsets().length]);
        }
    }

    private record Writer(Job job, PartitionMap[] maps) implements SinkWriter<Raw> {
        @Override
        public void write(Raw raw, Context context) {
            if (raw.offset == 0) {
                Marks.reading();
                maps[raw.partition] = new PartitionMap(job);
            }
            maps[raw.partition].add(raw.key, raw.value, context.timestamp());
            if (job.isLast(raw.partition, raw.offset)) maps[raw.partition].finish();
        }

        @Override
        public void flush(boolean endOfInput) {}

        @Override
        public void close() {}
    }
}
