import java.io.ByteArrayInputStream;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;

/** Does the same work with server-side prepares at each URL, and prints one line for each. */
public class Forwarded {
    static void print(ResultSet rows) throws SQLException {
        while (rows.next()) {
            for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++)
                System.out.print(rows.getString(column) + "|");
        }
    }

    /** The driver sends a batch ahead of its answers, and a stream in pieces. */
    static void write(Connection connection) throws SQLException {
        var insert = connection.prepareStatement("INSERT INTO j VALUES (?, ?, ?)");
        for (int id = 0; id < 500; id++) {
            insert.setInt(1, id);
            insert.setString(2, id % 7 == 0 ? null : "it's \\ \u00eb " + id);
            insert.setBytes(3, new byte[id]);
            insert.addBatch();
        }
        System.out.print(insert.executeBatch().length + "|");
        insert.setInt(1, 500);
        insert.setBinaryStream(3, new ByteArrayInputStream(new byte[300_000]));
        insert.execute();
    }

    static void read(Connection connection) throws SQLException {
        var select = connection.prepareStatement(
                "SELECT id, name, LENGTH(body) FROM j WHERE id > ? ORDER BY id");
        select.setInt(1, 480);
        select.setFetchSize(3);
        print(select.executeQuery());

        var call = connection.prepareCall("{call twice(?, ?)}");
        call.setInt(1, 21);
        call.registerOutParameter(2, Types.INTEGER);
        for (boolean more = call.execute(); more; more = call.getMoreResults())
            print(call.getResultSet());
        System.out.print(call.getInt(2) + "|");
    }

    /** The driver cancels by a KILL QUERY, of the id in the greeting, from a second connection. */
    static void cancel(Connection connection) throws Exception {
        var sleep = connection.createStatement();
        var canceller = new Thread(() -> {
            try (var watcher = DriverManager.getConnection(url)) {
                while (!watcher.createStatement().executeQuery("SELECT 1 FROM information_schema"
                        + ".processlist WHERE info LIKE 'SELECT SLEEP%'").next())
                    Thread.onSpinWait();
                sleep.cancel();
            } catch (SQLException failure) {
                throw new IllegalStateException(failure);
            }
        });
        canceller.setDaemon(true);
        canceller.start();
        try {
            print(sleep.executeQuery("SELECT SLEEP(100) FROM j LIMIT 2"));
        } catch (SQLException failure) {
            System.out.print(failure.getErrorCode() + "|");
        }
        canceller.join(10_000);
    }

    static String url;

    public static void main(String[] urls) throws Exception {
        for (String each : urls) {
            try (var connection = DriverManager.getConnection(url = each)) {
                connection.setAutoCommit(false);
                write(connection);
                read(connection);
                cancel(connection);
                connection.createStatement().executeQuery("SHOW BINARY LOGS").close();
                connection.rollback();
                print(connection.prepareStatement("SELECT COUNT(*) FROM j").executeQuery());
                System.out.println();
            }
        }
    }
}
