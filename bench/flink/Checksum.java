import java.util.zip.CRC32;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/** Folds a changelog into the row count and checksum that gen.py defines. */
final class Checksum {
  private final LogicalType[] types;
  private final LogicalTypeRoot[] roots;
  private final CRC32 crc = new CRC32();
  long rows, sum;

  Checksum(RowType type) {
    types = type.getChildren().toArray(LogicalType[]::new);
    roots = type.getChildren().stream().map(LogicalType::getTypeRoot).toArray(LogicalTypeRoot[]::new);
  }

  void add(RowData row) {
    long hash = 0;
    for (int i = 0; i < roots.length; i++) {
      hash = (hash + value(row, i)) * 0x9E3779B97F4A7C15L;
      hash ^= hash >>> 32;
    }
    RowKind kind = row.getRowKind();
    int sign = kind == RowKind.INSERT || kind == RowKind.UPDATE_AFTER ? 1 : -1;
    rows += sign;
    sum += sign * hash;
  }

  private long value(RowData row, int column) {
    if (row.isNullAt(column)) return -1;
    return switch (roots[column]) {
      case BIGINT -> row.getLong(column);
      case INTEGER -> row.getInt(column);
      case TIMESTAMP_WITHOUT_TIME_ZONE -> row.getTimestamp(column, 3).getMillisecond();
      case DECIMAL -> {
        DecimalType type = (DecimalType) types[column];
        yield row.getDecimal(column, type.getPrecision(), type.getScale()).toUnscaledLong();
      }
      case CHAR, VARCHAR -> {
        crc.reset();
        crc.update(row.getString(column).toBytes());
        yield crc.getValue();
      }
      default -> throw new IllegalArgumentException("there is no checksum of " + types[column]);
    };
  }
}
