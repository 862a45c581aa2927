import java.io.StringReader;
import java.io.StringWriter;
import java.sql.*;
import org.postgresql.PGConnection;

/** Uses the gateway through pgjdbc. The arguments are a URL, a topic and its brokers. */
public class Jdbc {
  public static void main(String[] args) throws Exception {
    String copy = "COPY t SOURCE KafkaSource(stream='" + args[1] + "|*|-2', brokers='" + args[2] + "', stop_on_eof=true)";
    try (Connection c = DriverManager.getConnection(args[0]); Statement s = c.createStatement()) {
      System.out.println("executeUpdate " + s.executeUpdate(copy) + ", " + s.getWarnings().getMessage());
      System.out.println("executeQuery " + first(s.executeQuery(copy), "Rows Loaded"));
      s.addBatch("DELETE FROM t");
      s.addBatch(copy);
      System.out.println("executeBatch " + java.util.Arrays.toString(s.executeBatch()));

      // From its fifth use on, a statement has a name in the server, and results in binary.
      c.setAutoCommit(false);
      try (PreparedStatement load = c.prepareStatement("COPY t SOURCE KafkaSource(stream=?, brokers=?, stop_on_eof=?) NO COMMIT");
          PreparedStatement offsets = c.prepareStatement("SELECT end_offset FROM (SELECT KafkaOffsets() OVER ()) AS o WHERE kpartition = ?")) {
        offsets.setFetchSize(1);
        System.out.print("prepared");
        for (int i = 0; i < 7; i++) {
          load.setString(1, args[1] + "|" + i % 2 + "|-2");
          load.setString(2, args[2]);
          load.setBoolean(3, true);
          offsets.setInt(1, i % 2);
          System.out.print(" " + load.executeUpdate() + ":" + first(offsets.executeQuery(), "end_offset"));
          if (i % 2 == 0) {
            c.commit();
          } else {
            c.rollback();
          }
        }
      }
      s.executeUpdate("DELETE FROM t");
      try {
        s.executeUpdate(copy + " ABORT ON ERROR");
      } catch (SQLException e) {
        System.out.println("\nfailed " + e.getSQLState());
      }
      c.rollback();
      c.setAutoCommit(true);

      s.setQueryTimeout(1);
      try {
        s.executeUpdate(copy.replace("stop_on_eof=true", "duration='1 hour'"));
      } catch (SQLException e) {
        System.out.println("timed out " + e.getSQLState());
      }
      var plain = c.unwrap(PGConnection.class).getCopyAPI();
      var out = new StringWriter();
      plain.copyIn("COPY t FROM STDIN", new StringReader("100\n"));
      plain.copyOut("COPY (SELECT count(*), sum(n) FROM t) TO STDOUT", out);
      System.out.print(out);
    }
  }

  static long first(ResultSet rows, String column) throws SQLException {
    rows.next();
    return rows.getLong(column);
  }
}
