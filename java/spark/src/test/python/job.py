"""Shuffles pickled records and rows, and prints as the Java jobs do."""

import hashlib

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
context = spark.sparkContext
jobs = context._jvm.io.ferroverbs.spark.jobs.Jobs(spark._jsparkSession)

words = context.range(200_000, numSlices=6).map(lambda n: (f"word {n * n % 5003}", [n]))
groups = words.reduceByKey(lambda one, other: one + other, 5).mapValues(sum)
rows = groups.toDF(["word", "sum"]).repartition(4, "sum").collect()
print("result.python=" + hashlib.sha256(repr(sorted(rows)).encode()).hexdigest(), flush=True)
jobs.report()
spark.stop()
