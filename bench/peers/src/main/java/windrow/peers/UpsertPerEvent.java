package windrow.peers;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** The design that windrow replaces: every point is a statement and a commit. */
final class UpsertPerEvent implements Aggregator {
    private final Parser parser;
    private final Connection connection;
    private final PreparedStatement upsert;

    UpsertPerEvent(Job job) {
        parser = job.newParser();
        try {
            connection = DriverManager.getConnection(job.database());
            upsert = connection.prepareStatement(Table.upsertInto(job, "VALUES (?, ?, 1, ?, ?, ?, ?)"));
        } catch (SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }

    @Override
    public void add(byte[] key, byte[] value, long timestamp) {
        parser.parse(key, value, timestamp, this::store);
    }

    private void store(Point point) {
        try {
            upsert.setLong(1, Job.windowOf(point.time));
            upsert.setString(2, parser.storedName(point.series));
            for (int column = 3; column <= 6; column++) upsert.setDouble(column, point.value);
            upsert.executeUpdate();
        } catch (SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }

    @Override
    public void finish() {
        Marks.committed();
        try {
            connection.close();
        } catch (SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }
}
