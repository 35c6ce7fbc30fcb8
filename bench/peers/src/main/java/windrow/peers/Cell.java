package windrow.peers;

import java.nio.ByteBuffer;

/** The aggregates that windrow keeps for a series. Input is ordered, so the last value is the newest. */
public class Cell {
    public long count;
    public double sum;
    public double min = Double.POSITIVE_INFINITY;
    public double max = Double.NEGATIVE_INFINITY;
    public double last;

    final void add(double value) {
        count++;
        sum += value;
        if (value < min) min = value;
        if (value > max) max = value;
        last = value;
    }

    final byte[] toBytes() {
        return ByteBuffer.allocate(40).putLong(count).putDouble(sum).putDouble(min).putDouble(max)
                .putDouble(last).array();
    }

    static Cell fromBytes(byte[] bytes) {
        ByteBuffer in = ByteBuffer.wrap(bytes);
        Cell cell = new Cell();
        cell.count = in.getLong();
        cell.sum = in.getDouble();
        cell.min = in.getDouble();
        cell.max = in.getDouble();
        cell.last = in.getDouble();
        return cell;
    }
}
