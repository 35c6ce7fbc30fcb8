package windrow.peers;

import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;

/** The tuned peers' state: a plain HashMap for each open window, which a crash would lose. */
final class PartitionMap implements Aggregator, Consumer<Point> {
    private final TreeMap<Long, HashMap<String, Cell>> windows = new TreeMap<>();
    private final Parser parser;
    private final Table table;
    private HashMap<String, Cell> current;
    private long currentStart;
    private long closesAt = Long.MAX_VALUE;

    PartitionMap(Job job) {
        parser = job.newParser();
        table = new Table(job);
    }

    @Override
    public void add(byte[] key, byte[] value, long timestamp) {
        parser.parse(key, value, timestamp, this);
    }

    @Override
    public void accept(Point point) {
        if (point.time < currentStart || point.time >= currentStart + Job.WINDOW_MS) {
            int capacity = current == null ? 16 : current.size() * 2;
            currentStart = Job.windowOf(point.time);
            current = windows.computeIfAbsent(currentStart, start -> new HashMap<>(capacity));
            closesAt = windows.firstKey() + Job.WINDOW_MS + Job.GRACE_MS;
        }
        boolean isEvent = !Double.isNaN(point.duration);
        Cell cell = current.get(point.series);
        if (cell == null) current.put(point.series, cell = isEvent ? new EventCell() : new Cell());
        cell.add(point.value);
        if (isEvent) ((EventCell) cell).addDuration(point.duration);
        while (point.time >= closesAt) storeOldest();
    }

    private void storeOldest() {
        Map.Entry<Long, HashMap<String, Cell>> window = windows.pollFirstEntry();
        window.getValue().forEach((series, cell) -> {
            if (cell instanceof EventCell event) event.writeTo(table, window.getKey(), series);
            else table.add(window.getKey(), parser.storedName(series), cell, null);
        });
        table.flush();
        closesAt = windows.isEmpty() ? Long.MAX_VALUE : windows.firstKey() + Job.WINDOW_MS + Job.GRACE_MS;
    }

    @Override
    public void finish() {
        while (!windows.isEmpty()) storeOldest();
        table.close();
    }
}
