"""Spark's DataFrame word count, into sorted part files: spark-submit spark_peer.py INPUT OUTPUT."""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as f

source, target = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
words = spark.read.text(source).select(f.explode(f.split("value", r"[ \t\f]+")).alias("word"))
counts = words.where("word <> ''").groupBy("word").count().orderBy("word")
counts.select(f.concat_ws("\t", "word", "count")).write.text(target)
