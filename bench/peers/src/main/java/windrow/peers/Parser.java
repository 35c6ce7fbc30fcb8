package windrow.peers;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.function.Consumer;

/** Turns a record into points, making one String for each. It trusts its input. */
abstract class Parser {
    protected final Point point = new Point();
    private final byte[] series = new byte[4096];
    private int keySize;
    private int size;

    protected abstract void read(byte[] value, Consumer<Point> out) throws IOException;

    /** The series as "key|tag:value,tag:value|name". Called once a row, not once a point. */
    String storedName(String name) {
        return name;
    }

    final void parse(byte[] key, byte[] value, long timestamp, Consumer<Point> out) {
        size = 0;
        append(key, 0, key.length);
        append('|');
        keySize = size;
        point.time = timestamp;
        try {
            read(value, out);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    protected final void append(byte[] bytes, int from, int to) {
        System.arraycopy(bytes, from, series, size, to - from);
        size += to - from;
    }

    protected final void append(char letter) {
        series[size++] = (byte) letter;
    }

    protected final void emit(Consumer<Point> out) {
        point.series = new String(series, 0, size, StandardCharsets.ISO_8859_1);
        size = keySize;
        out.accept(point);
    }
}
