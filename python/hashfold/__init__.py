"""hashfold's jobs on Apache Spark. The API is in `hashfold.spark`."""
