package windrow.peers;

import com.datadoghq.sketch.ddsketch.DDSketch;
import com.datadoghq.sketch.ddsketch.DDSketches;

/** A JSON event's three series, in one map entry so that an event costs one look-up. */
final class EventCell extends Cell {
    private final Cell durations = new Cell();
    private final DDSketch sketch = DDSketches.unboundedDense(0.01);

    void addDuration(double duration) {
        durations.add(duration);
        sketch.accept(duration);
    }

    void writeTo(Table table, long window, String series) {
        Cell events = new Cell();
        events.add(1);
        events.sum = events.count = count;
        table.add(window, series + "|bytes", this, null);
        table.add(window, series + "|duration_ms", durations, sketch.serialize().array());
        table.add(window, series + "|events", events, null);
    }
}
