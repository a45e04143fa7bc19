import com.google.cloud.bigtable.hbase.BigtableConfiguration;
import com.google.cloud.bigtable.hbase.BigtableOptionsFactory;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.mapreduce.TableOutputFormat;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** WordCount into the emulator through Google's HBase client: one cf:count int per word. */
public final class BigtableWordCount {
  private static final byte[] FAMILY = Bytes.toBytes("cf");
  private static final byte[] COUNT = Bytes.toBytes("count");

  public static final class PutReducer extends Reducer<Text, IntWritable, NullWritable, Put> {
    @Override
    protected void reduce(Text word, Iterable<IntWritable> counts, Context out)
        throws IOException, InterruptedException {
      int total = 0;
      for (IntWritable count : counts) {
        total += count.get();
      }
      Put row = new Put(word.copyBytes()).addColumn(FAMILY, COUNT, Bytes.toBytes(total));
      out.write(NullWritable.get(), row);
    }
  }

  /** Arguments: EMULATOR PROJECT INSTANCE TABLE FILE. */
  public static void main(String[] args) throws Exception {
    Configuration conf = BigtableConfiguration.configure(new Configuration(), args[1], args[2]);
    conf.set(BigtableOptionsFactory.BIGTABLE_EMULATOR_HOST_KEY, args[0]);
    // Credentials and metrics would each contact Google's servers.
    conf.setBoolean(BigtableOptionsFactory.BIGTABLE_NULL_CREDENTIAL_ENABLE_KEY, true);
    conf.setBoolean(BigtableOptionsFactory.BIGTABLE_ENABLE_CLIENT_SIDE_METRICS, false);
    conf.set(TableOutputFormat.OUTPUT_TABLE, args[3]);

    TableName table = TableName.valueOf(args[3]);
    try (Connection bigtable = BigtableConfiguration.connect(conf);
        Admin admin = bigtable.getAdmin()) {
      if (!admin.tableExists(table)) {
        admin.createTable(
            TableDescriptorBuilder.newBuilder(table)
                .setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY))
                .build());
      }
    }

    Job job = Job.getInstance(conf, "bigtable-wordcount");
    FileInputFormat.addInputPath(job, new Path(args[4]));
    job.setMapOutputKeyClass(Text.class);
    job.setMapOutputValueClass(IntWritable.class);
    job.setOutputFormatClass(TableOutputFormat.class);
    job.setMapperClass(TokenCounterMapper.class);
    job.setCombinerClass(IntSumReducer.class);
    job.setReducerClass(PutReducer.class);
    System.exit(job.waitForCompletion(true) ? 0 : 1);
  }
}
