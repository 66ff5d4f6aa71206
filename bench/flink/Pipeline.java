import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs a script that ends in an INSERT on a Flink mini cluster, until it fails or is killed. Started by ./pipeline. */
public final class Pipeline {
  /** Arguments: a scratch directory, and the SQL file, in which a semicolon ends a statement only at the end of a line. */
  public static void main(String[] args) throws Exception {
    TableEnvironment tables = TableEnvironment.create(Peer.configuration(Path.of(args[0]), 0));
    TableResult last = null;
    for (String statement : Files.readString(Path.of(args[1])).split(";\\s*\\n")) {
      last = tables.executeSql(statement);
    }
    last.await();
  }
}
