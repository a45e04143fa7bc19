import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.BufferedMutator;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** HBase's own client: an independent reader for tests, and a peer for benchmarks. */
public final class Client {
  private static final String USAGE =
      """
      usage: read TABLE      print key<TAB>count for each row with a cf:count
             load TABLE TSV  create TABLE, load word<TAB>count lines, print the load's seconds
             namespace NAME  create a namespace
             flush TABLE     flush TABLE, and print the paths of its HFiles in cf
      """;
  private static final byte[] FAMILY = Bytes.toBytes("cf");
  private static final byte[] COUNT = Bytes.toBytes("count");

  public static void main(String[] args) throws IOException {
    try (Connection hbase = ConnectionFactory.createConnection();
        Admin admin = hbase.getAdmin()) {
      switch (args.length == 0 ? "" : args[0] + "/" + (args.length - 1)) {
        case "read/1" -> read(hbase, TableName.valueOf(args[1]));
        case "load/2" -> load(hbase, admin, TableName.valueOf(args[1]), Path.of(args[2]));
        case "namespace/1" -> admin.createNamespace(NamespaceDescriptor.create(args[1]).build());
        case "flush/1" -> flush(admin, TableName.valueOf(args[1]));
        default -> {
          System.err.print(USAGE);
          System.exit(2);
        }
      }
    }
  }

  private static void flush(Admin admin, TableName table) throws IOException {
    admin.flush(table);
    Path root = Path.of(admin.getConfiguration().get("hbase.rootdir"), "data");
    Path tableDirectory =
        root.resolve(table.getNamespaceAsString(), table.getQualifierAsString());
    for (RegionInfo region : admin.getRegions(table)) {
      Path familyDirectory = tableDirectory.resolve(region.getEncodedName(), "cf");
      // Hidden files hold checksums.
      try (DirectoryStream<Path> files = Files.newDirectoryStream(familyDirectory, "[!.]*")) {
        files.forEach(System.out::println);
      }
    }
  }

  private static void read(Connection hbase, TableName table) throws IOException {
    try (ResultScanner rows = hbase.getTable(table).getScanner(new Scan().addColumn(FAMILY, COUNT));
        OutputStream out = new BufferedOutputStream(System.out)) {
      for (Result row : rows) {
        byte[] value = row.getValue(FAMILY, COUNT);
        long count =
            switch (value.length) {
              case Integer.BYTES -> Bytes.toInt(value);
              case Long.BYTES -> Bytes.toLong(value);
              default -> throw new IOException("not a count: " + row);
            };
        out.write(row.getRow());
        out.write(Bytes.toBytes("\t" + count + "\n"));
      }
    }
  }

  private static void load(Connection hbase, Admin admin, TableName table, Path tsv)
      throws IOException {
    // Latin-1 maps each byte to a char and back, so keys pass unchanged.
    List<String> lines = Files.readAllLines(tsv, ISO_8859_1);
    admin.createTable(
        TableDescriptorBuilder.newBuilder(table)
            .setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY))
            .build());
    long start = System.nanoTime();
    try (BufferedMutator mutator = hbase.getBufferedMutator(table)) {
      for (String line : lines) {
        int tab = line.lastIndexOf('\t');
        long count = Long.parseLong(line.substring(tab + 1));
        byte[] value = count == (int) count ? Bytes.toBytes((int) count) : Bytes.toBytes(count);
        byte[] key = line.substring(0, tab).getBytes(ISO_8859_1);
        mutator.mutate(new Put(key).addColumn(FAMILY, COUNT, value));
      }
    }
    System.out.println((System.nanoTime() - start) / 1_000_000 / 1000.0);
  }
}
