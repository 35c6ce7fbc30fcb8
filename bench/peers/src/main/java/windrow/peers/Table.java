package windrow.peers;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedQueue;

/** One connection that upserts rows in key order, 10,000 to a statement and a flush to a transaction. */
final class Table implements AutoCloseable {
    private static final int STATEMENT_ROWS = 10_000;
    private static final Comparator<Row> KEY_ORDER =
            Comparator.comparingLong(Row::window).thenComparing(Row::series);
    /** Filled by the warm-up, so that logging in stays out of the timed span, as windrow's does. */
    private static final ConcurrentLinkedQueue<Connection> POOL = new ConcurrentLinkedQueue<>();

    private record Row(long window, String series, Cell cell, byte[] sketch) {}

    private final List<Row> rows = new ArrayList<>();
    private final Connection connection;
    private final PreparedStatement upsert;

    Table(Job job) {
        try {
            Connection pooled = POOL.poll();
            connection = pooled != null ? pooled : DriverManager.getConnection(job.database());
            connection.setAutoCommit(false);
            upsert = connection.prepareStatement(
                    upsertInto(job, "SELECT * FROM unnest(?, ?, ?, ?, ?, ?, ?, ?)"));
        } catch (SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }

    static String upsertInto(Job job, String source) {
        return """
                INSERT INTO %s AS old %s ON CONFLICT (window_ms, series) DO UPDATE SET
                count = old.count + excluded.count, sum = old.sum + excluded.sum,
                min = least(old.min, excluded.min), max = greatest(old.max, excluded.max),
                last = excluded.last""".formatted(job.table(), source);
    }

    void add(long window, String series, Cell cell, byte[] sketch) {
        rows.add(new Row(window, series, cell, sketch));
    }

    void flush() {
        if (rows.isEmpty()) return;
        rows.sort(KEY_ORDER);
        try {
            for (int at = 0; at < rows.size(); at += STATEMENT_ROWS) {
                write(rows.subList(at, Math.min(at + STATEMENT_ROWS, rows.size())));
            }
            connection.commit();
        } catch (SQLException failure) {
            throw new IllegalStateException(failure);
        }
        rows.clear();
        Marks.committed();
    }

    private void write(List<Row> some) throws SQLException {
        upsert.setObject(1, some.stream().mapToLong(Row::window).toArray());
        upsert.setObject(2, some.stream().map(Row::series).toArray(String[]::new));
        upsert.setObject(3, some.stream().mapToLong(row -> row.cell.count).toArray());
        upsert.setObject(4, some.stream().mapToDouble(row -> row.cell.sum).toArray());
        upsert.setObject(5, some.stream().mapToDouble(row -> row.cell.min).toArray());
        upsert.setObject(6, some.stream().mapToDouble(row -> row.cell.max).toArray());
        upsert.setObject(7, some.stream().mapToDouble(row -> row.cell.last).toArray());
        upsert.setObject(8, some.stream().map(Row::sketch).toArray(byte[][]::new));
        upsert.executeUpdate();
    }

    @Override
    public void close() {
        try {
            upsert.close();
            POOL.add(connection);
        } catch (SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }
}
