import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;

/**
 * The steps of Debezium's snapshot, and of its check before it resumes, as of its version 3.7.
 *
 * Usage: Capture URLS STATUS_STATEMENT snapshot | Capture URLS STATUS_STATEMENT resume FILE GTIDS
 */
public class Capture {
    static Connection connection;

    static List<String[]> query(String sql, String... parameters) throws SQLException {
        var plain = connection.createStatement();
        var prepared = parameters.length == 0 ? null : connection.prepareStatement(sql);
        for (int i = 0; i < parameters.length; i++)
            prepared.setString(i + 1, parameters[i]);
        var found = new ArrayList<String[]>();
        if (prepared == null && !plain.execute(sql))
            return found;
        var rows = prepared == null ? plain.getResultSet() : prepared.executeQuery();
        while (rows.next()) {
            var row = new String[rows.getMetaData().getColumnCount()];
            for (int column = 0; column < row.length; column++)
                row[column] = rows.getString(column + 1);
            found.add(row);
        }
        return found;
    }

    /** The file, the offset and the GTIDs of the log's end. */
    static String[] position(String statusStatement) throws SQLException {
        var status = query(statusStatement).get(0);
        return new String[] {status[0], status[1], status.length > 4 ? status[4]
                : query("SHOW GLOBAL VARIABLES LIKE 'GTID_BINLOG_POS'").get(0)[1]};
    }

    /** Prints the position, and then the id of each row of app.t. */
    static void snapshot(String statusStatement) throws SQLException {
        connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        for (String sql : new String[] {"SHOW GLOBAL VARIABLES LIKE 'binlog_format'",
            "SHOW GRANTS FOR CURRENT_USER", "SET SESSION lock_wait_timeout=10", "SHOW DATABASES",
            "SHOW FULL TABLES IN `app` where Table_Type = 'BASE TABLE'",
            "FLUSH TABLES WITH READ LOCK", "START TRANSACTION WITH CONSISTENT SNAPSHOT"})
            query(sql);
        System.out.println(String.join(" ", position(statusStatement)));
        for (String sql : new String[] {"SHOW CREATE TABLE `app`.`t`", "UNLOCK TABLES",
            "USE `app`;", "SHOW TABLE STATUS LIKE 't';"})
            query(sql);
        for (var row : query("SELECT `id` FROM `app`.`t`"))
            System.out.println(row[0]);
        connection.commit();
    }

    /** Whether all that follows the saved position can still be had. */
    static boolean canResume(String statusStatement, String file, String gtids) throws Exception {
        if (query("SHOW BINARY LOGS").stream().noneMatch(row -> row[0].equals(file)))
            return false;
        if (query("SHOW GLOBAL VARIABLES LIKE 'GTID_MODE'").isEmpty())
            return true;
        String subtract = "SELECT GTID_SUBTRACT(?, ?)";
        String needed = query(subtract, position(statusStatement)[2], gtids).get(0)[0];
        String purged = query("SELECT @@global.gtid_purged").get(0)[0];
        return query(subtract, needed, purged).get(0)[0].equals(needed);
    }

    public static void main(String[] arguments) throws Exception {
        for (String url : arguments[0].split(" ")) {
            connection = DriverManager.getConnection(url);
            connection.setAutoCommit(false);
            if (arguments[2].equals("snapshot"))
                snapshot(arguments[1]);
            else
                System.out.println(canResume(arguments[1], arguments[3], arguments[4]));
            connection.close();
        }
    }
}
