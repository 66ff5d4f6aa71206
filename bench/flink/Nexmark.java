import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.RowType;

/**
 * Runs Nexmark queries on a Flink mini cluster. Started by ./nexmark, which supplies the settings.
 *
 * <p>As in Peer, the passes are attempts of one job, so that the JIT's work lasts. They go on
 * until the time is spent, and the fastest counts: the others were its warm-up.
 */
public final class Nexmark {
  private static final int LEAST_WARMUPS = 2, MOST_PASSES = 100;
  private static final Map<Integer, Pass> PASSES = new TreeMap<>();
  private static double budgetSeconds;

  /** Arguments: the inputs' folder, a scratch folder, the seconds for each query, their names. */
  public static void main(String[] args) {
    try {
      Path inputs = Path.of(args[0]), scratch = Path.of(args[1]);
      budgetSeconds = Double.parseDouble(args[2]);
      for (String line : Files.readAllLines(inputs.resolve("side_input.csv"))) {
        String[] f = line.split(",");
        Long id = Long.valueOf(f[0]);
        Peer.LOOKUP.put(id, List.of(GenericRowData.of(id, StringData.fromBytes(f[1].getBytes()))));
      }
      for (String query : List.of(args).subList(3, args.length)) run(inputs, scratch, query);
      System.exit(0);
    } catch (Exception e) {
      e.printStackTrace();
      System.exit(1); // The cluster's threads would keep the JVM alive.
    }
  }

  private static void run(Path inputs, Path scratch, String query) throws Exception {
    PASSES.clear();
    TableEnvironment tables = TableEnvironment.create(configuration(scratch, query));
    tables.executeSql(Files.readString(inputs.resolve("events.sql"))
        + Peer.file(inputs.resolve("events"), "json"));
    tables.executeSql("CREATE TABLE side_input (id BIGINT PRIMARY KEY NOT ENFORCED, label STRING)"
        + " WITH ('connector' = 'peer')");
    tables.sqlQuery(Files.readString(inputs.resolve(query + ".sql")))
        .executeInsert(TableDescriptor.forConnector("nexmark").build()).await();

    List<Pass> whole = PASSES.values().stream().filter(Pass::isWhole).toList();
    Pass last = whole.get(whole.size() - 1);
    // On a small input one reader can take both files, and then drops the second's rows as late.
    double seconds = whole.stream().filter(pass -> pass.checksum == last.checksum)
        .mapToDouble(Pass::seconds).min().orElseThrow();
    System.out.printf(Locale.ROOT, "{\"rows\":%d,\"checksum\":\"%s\",\"seconds\":%.4f,\"passes\":%s}%n",
        last.rows, Long.toUnsignedString(last.checksum), seconds,
        whole.stream().map(pass -> Math.round(pass.seconds() * 1000) / 1000.0).toList());
  }

  private static Configuration configuration(Path scratch, String query) {
    Configuration c = Peer.configuration(scratch, budgetSeconds > 0 ? MOST_PASSES : 0);
    c.setString("restart-strategy.fixed-delay.delay", "50 ms");
    c.setString("taskmanager.memory.network.min", "64m");
    c.setString("taskmanager.memory.network.max", "64m");
    c.setString("table.exec.mini-batch.enabled",
        String.valueOf(lists("MINI_BATCHED", query) && !Peer.setting("MINI_BATCH").equals("0")));
    c.setString("table.optimizer.distinct-agg.split.enabled",
        String.valueOf(lists("SPLIT_DISTINCT", query)));
    if (lists("ON_DISK", query)) {
      c.setString("state.backend.type", "rocksdb");
      c.setString("execution.checkpointing.incremental", "true");
      c.setString("taskmanager.memory.managed.size", "1g");
    }
    return c;
  }

  private static boolean lists(String setting, String query) {
    return List.of(Peer.setting(setting).split(" ")).contains(query);
  }

  /** One attempt of the job, timed from when its sink is set up until that has every row. */
  private static final class Pass {
    static long previousCreated;
    final long created = System.nanoTime();
    boolean isLast;
    long began, ended, rows, checksum;
    int writers, finishedWriters;

    static synchronized Pass join(TaskInfo writer) {
      int attempt = writer.getAttemptNumber();
      Pass pass = PASSES.get(attempt);
      if (pass == null) {
        System.gc(); // The state of the pass before is not this one's garbage to collect.
        PASSES.put(attempt, pass = new Pass());
        double spent = (pass.created - PASSES.values().iterator().next().created) / 1e9;
        double previous = attempt == 0 ? 0 : (pass.created - previousCreated) / 1e9;
        previousCreated = pass.created;
        pass.isLast = budgetSeconds == 0 || attempt == MOST_PASSES
            || attempt >= LEAST_WARMUPS && spent + previous > budgetSeconds;
      }
      pass.writers = writer.getNumberOfParallelSubtasks();
      pass.began = System.nanoTime();
      return pass;
    }

    /** Returns whether this was the last writer to finish. */
    synchronized boolean finish(Checksum writer) {
      rows += writer.rows;
      checksum += writer.sum;
      ended = System.nanoTime();
      return ++finishedWriters == writers;
    }

    boolean isWhole() { return finishedWriters == writers; }
    double seconds() { return (ended - began) / 1e9; }
  }

  private record Writer(Checksum checksum, Pass pass) implements SinkWriter<RowData> {
    @Override public void write(RowData row, Context context) { checksum.add(row); }

    /** Called at each checkpoint and at the end. Only the last pass may leave a checkpoint. */
    @Override public void flush(boolean endOfInput) throws IOException {
      boolean over = !endOfInput || pass.finish(checksum);
      if (over && !pass.isLast) throw new IOException("end of a pass");
    }

    @Override public void close() {}
  }

  private record TimedSink(RowType type) implements DynamicTableSink {
    @Override public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
      RowType columns = type;
      Sink<RowData> sink =
          init -> new Writer(new Checksum(columns), Pass.join(init.getTaskInfo()));
      return SinkV2Provider.of(sink);
    }

    @Override public ChangelogMode getChangelogMode(ChangelogMode requested) { return requested; }
    @Override public DynamicTableSink copy() { return this; }
    @Override public String asSummaryString() { return "checksum"; }
  }

  /** The 'nexmark' connector: the sink that times and sums up each pass. */
  public static final class Connector implements DynamicTableSinkFactory {
    @Override public DynamicTableSink createDynamicTableSink(Context context) {
      return new TimedSink((RowType) context.getPhysicalRowDataType().getLogicalType());
    }

    @Override public String factoryIdentifier() { return "nexmark"; }
    @Override public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    @Override public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }
  }
}
