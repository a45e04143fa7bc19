import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.v2.MiniMRYarnCluster;

/**
 * Starts HDFS and YARN from DIR/cluster.xml and runs until killed. Writes the clients' settings to
 * DIR/conf, and then DIR/hdfs-url to signal readiness.
 */
public final class Cluster {
  public static void main(String[] args) {
    try {
      startCluster(Path.of(args[0]));
    } catch (Throwable failure) {
      // Threads that did start would keep a broken cluster alive.
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void startCluster(Path directory) throws Exception {
    Configuration conf = new JobConf();
    conf.addResource(directory.resolve("cluster.xml").toUri().toURL());

    MiniDFSCluster hdfs =
        new MiniDFSCluster.Builder(conf, directory.resolve("hdfs").toFile()).build();
    String url = "hdfs://127.0.0.1:" + hdfs.getNameNodePort();
    FileSystem.setDefaultUri(conf, url);
    hdfs.getFileSystem().mkdirs(hdfs.getFileSystem().getHomeDirectory());

    MiniMRYarnCluster yarn = new MiniMRYarnCluster("yarn", 2);
    yarn.init(conf);
    yarn.start();
    if (!yarn.waitForNodeManagersToConnect(60_000)) {
      throw new IllegalStateException("the node managers did not connect");
    }

    // Each component's defaults override earlier site files, so every file gets all settings.
    for (String component : new String[] {"core", "hdfs", "yarn", "mapred"}) {
      Path siteFile = directory.resolve("conf/" + component + "-site.xml");
      try (OutputStream out = Files.newOutputStream(siteFile)) {
        withoutDefaults(yarn.getConfig()).writeXml(out);
      }
    }
    Files.writeString(directory.resolve("hdfs-url"), url);
    Thread.currentThread().join();
  }

  /** Omits default values, as a real cluster's files do. */
  private static Configuration withoutDefaults(Configuration all) {
    Configuration overrides = new Configuration(false);
    for (var setting : all) {
      String[] sources = all.getPropertySources(setting.getKey());
      if (sources == null || !sources[0].endsWith("-default.xml")) {
        overrides.set(setting.getKey(), setting.getValue());
      }
    }
    return overrides;
  }
}
