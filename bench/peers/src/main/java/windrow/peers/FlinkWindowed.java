package windrow.peers;

import java.time.Duration;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Flink's own way: keyBy and a tumbling event-time window. For counters. */
public final class FlinkWindowed {
    static void run(Job job) throws Exception {
        DataStream<Point> points = Flink.read(job, new Parse(job),
                WatermarkStrategy.forBoundedOutOfOrderness(Duration.ofMillis(Job.GRACE_MS)));
        points.keyBy(point -> point.series)
                .window(TumblingEventTimeWindows.of(Duration.ofMillis(Job.WINDOW_MS)))
                .aggregate(new Add(), new Label())
                .sinkTo(new Store(job));
        points.getExecutionEnvironment().execute();
    }

    public static final class Closed {
        public long window;
        public String series;
        public Cell cell;
    }

    private static final class Parse implements KafkaRecordDeserializationSchema<Point> {
        private final Job job;
        private transient Parser parser;

        Parse(Job job) {
            this.job = job;
        }

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Point> out) {
            if (parser == null) {
                Marks.reading();
                parser = job.newParser();
            }
            parser.parse(record.key(), record.value(), record.timestamp(), out::collect);
        }

        @Override
        public TypeInformation<Point> getProducedType() {
            return TypeInformation.of(Point.class);
        }
    }

    private static final class Add implements AggregateFunction<Point, Cell, Cell> {
        @Override
        public Cell createAccumulator() {
            return new Cell();
        }

        @Override
        public Cell add(Point point, Cell cell) {
            cell.add(point.value);
            return cell;
        }

        @Override
        public Cell getResult(Cell cell) {
            return cell;
        }

        @Override
        public Cell merge(Cell a, Cell b) {
            throw new UnsupportedOperationException("tumbling windows never merge");
        }
    }

    private static final class Label implements WindowFunction<Cell, Closed, String, TimeWindow> {
        @Override
        public void apply(String series, TimeWindow window, Iterable<Cell> cells, Collector<Closed> out) {
            Closed closed = new Closed();
            closed.window = window.getStart();
            closed.series = series;
            closed.cell = cells.iterator().next();
            out.collect(closed);
        }
    }

    private record Store(Job job) implements Sink<Closed> {
        @Override
        public SinkWriter<Closed> createWriter(WriterInitContext context) {
            return new Writer(new Table(job), job.newParser());
        }
    }

    /** A watermark follows the rows of the windows that it closed. */
    private record Writer(Table table, Parser parser) implements SinkWriter<Closed> {
        @Override
        public void write(Closed closed, Context context) {
            table.add(closed.window, parser.storedName(closed.series), closed.cell, null);
        }

        @Override
        public void writeWatermark(Watermark watermark) {
            table.flush();
        }

        @Override
        public void flush(boolean endOfInput) {
            table.flush();
        }

        @Override
        public void close() {
            table.close();
        }
    }
}
