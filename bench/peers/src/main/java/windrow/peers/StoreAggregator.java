package windrow.peers;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import java.util.function.Consumer;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;

/** Counters in a Kafka Streams store, keyed by window and series so that a window is one range. */
final class StoreAggregator implements Aggregator, Consumer<Point> {
    private final TreeSet<Long> windows = new TreeSet<>();
    private final KeyValueStore<Bytes, byte[]> store;
    private final Parser parser;
    private final Table table;
    private long current;

    StoreAggregator(Job job, KeyValueStore<Bytes, byte[]> store) {
        this.store = store;
        parser = job.newParser();
        table = new Table(job);
    }

    private static Bytes keyOf(long window, String series) {
        return Bytes.wrap(ByteBuffer.allocate(Long.BYTES + series.length()).putLong(window)
                .put(series.getBytes(StandardCharsets.ISO_8859_1)).array());
    }

    @Override
    public void add(byte[] key, byte[] value, long timestamp) {
        parser.parse(key, value, timestamp, this);
        while (timestamp >= windows.first() + Job.WINDOW_MS + Job.GRACE_MS) storeOldest();
    }

    @Override
    public void accept(Point point) {
        long window = Job.windowOf(point.time);
        if (window != current) windows.add(current = window);
        Bytes key = keyOf(window, point.series);
        byte[] stored = store.get(key);
        Cell cell = stored == null ? new Cell() : Cell.fromBytes(stored);
        cell.add(point.value);
        store.put(key, cell.toBytes());
    }

    private void storeOldest() {
        long window = windows.pollFirst();
        List<Bytes> keys = new ArrayList<>();
        try (KeyValueIterator<Bytes, byte[]> range = store.range(keyOf(window, ""), keyOf(window + 1, ""))) {
            range.forEachRemaining(entry -> {
                byte[] key = entry.key.get();
                String series =
                        new String(key, Long.BYTES, key.length - Long.BYTES, StandardCharsets.ISO_8859_1);
                table.add(window, parser.storedName(series), Cell.fromBytes(entry.value), null);
                keys.add(entry.key);
            });
        }
        table.flush();
        keys.forEach(store::delete);
    }

    @Override
    public void finish() {
        while (!windows.isEmpty()) storeOldest();
        table.close();
    }
}
