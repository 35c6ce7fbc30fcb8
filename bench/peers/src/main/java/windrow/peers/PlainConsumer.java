package windrow.peers;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Function;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;

/** No framework and no group: each thread polls a fixed share of the partitions. */
final class PlainConsumer {
    static void run(Job job, Function<Job, Aggregator> newAggregator) throws Exception {
        List<Callable<Void>> workers = new ArrayList<>();
        for (int thread = 0; thread < job.threads(); thread++) {
            Map<TopicPartition, Aggregator> owned = new HashMap<>();
            for (int partition = thread; partition < job.endOffsets().length; partition += job.threads()) {
                if (job.endOffsets()[partition] == 0) continue;
                owned.put(new TopicPartition(job.topic(), partition), newAggregator.apply(job));
            }
            workers.add(() -> consume(job, owned));
        }
        ExecutorService threads = Executors.newFixedThreadPool(job.threads());
        for (Future<Void> worker : threads.invokeAll(workers)) worker.get();
        threads.shutdown();
    }

    private static Void consume(Job job, Map<TopicPartition, Aggregator> owned) {
        try (KafkaConsumer<byte[], byte[]> consumer = Job.consumer(job.brokers())) {
            consumer.assign(owned.keySet());
            while (!owned.isEmpty()) {
                ConsumerRecords<byte[], byte[]> polled = consumer.poll(Duration.ofMillis(100));
                for (TopicPartition partition : polled.partitions()) {
                    List<ConsumerRecord<byte[], byte[]>> records = polled.records(partition);
                    if (records.get(0).offset() == 0) Marks.reading();
                    Aggregator aggregator = owned.get(partition);
                    for (ConsumerRecord<byte[], byte[]> record : records) {
                        aggregator.add(record.key(), record.value(), record.timestamp());
                    }
                    if (job.isLast(partition.partition(), records.get(records.size() - 1).offset())) {
                        owned.remove(partition).finish();
                    }
                }
            }
        }
        return null;
    }
}
